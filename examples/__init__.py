"""Consumers that the docs explain, and that the tests run."""
