"""Writes a first configuration, for `init`."""
