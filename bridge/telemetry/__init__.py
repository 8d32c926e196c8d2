"""Logs, metrics, traces and HTTP routes."""
