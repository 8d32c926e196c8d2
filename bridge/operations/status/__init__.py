"""Reports the state of a site, for `status`."""
