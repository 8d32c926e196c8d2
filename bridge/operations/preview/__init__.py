"""Shows what a mapping would write, and writes nothing: for `preview` and `check`."""
