"""Compares TDengine with Kafka. It shares no conversion code with the bridge, so that a fault there shows."""
