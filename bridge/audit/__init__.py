"""Compares what was committed with the stored rows, and sends those that TMQ never delivered."""
