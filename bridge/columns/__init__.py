"""Which columns and tags a mapping leaves out, under whichever names they have had."""
