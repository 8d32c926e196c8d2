"""Runs the real protocol against fakes of its ports, on a virtual clock. See docs/testing.md."""
