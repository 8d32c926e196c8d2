"""What the operator's commands do. Nothing here prints."""
