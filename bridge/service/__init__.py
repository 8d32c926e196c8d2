"""Wires the protocol to its adapters, and runs it as a process."""
