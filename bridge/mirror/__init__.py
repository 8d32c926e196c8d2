"""The exactly-once protocol. It knows other systems only through `ports`."""
