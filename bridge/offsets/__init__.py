"""Offsets and live status in Redis."""
