"""TDengine's two transports, and its catalog."""
