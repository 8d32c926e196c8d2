"""Mirrors TDengine TMQ topics into Kafka. The interface is the `tmq-bridge` command; no module is public."""
