"""Closes holes: reads stored rows, and sends those that Kafka lacks."""
