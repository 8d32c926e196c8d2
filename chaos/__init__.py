"""Trials on real servers that take too long for the test suite. docs/guarantees.md has the results."""
