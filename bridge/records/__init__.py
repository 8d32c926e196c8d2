"""From raw payloads to Kafka records: scan, resolve, encode."""
