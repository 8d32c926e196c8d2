"""Trials in which the real consumers decode what the bridge wrote."""
