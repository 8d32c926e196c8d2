"""Puts the state of a whole site together, for `status` and the page."""
