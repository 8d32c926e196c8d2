"""Trials on real servers that take too long for the test suite. docs/testing.md has the results."""
