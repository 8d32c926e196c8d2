"""Copies stored rows through SQL, as the records that the live stream would give."""
