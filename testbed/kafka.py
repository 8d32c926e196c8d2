"""Kafka for tests, benchmarks and trials."""

from bridge.devstack.kafka import Kafka, ends_transaction

__all__ = ["Kafka", "ends_transaction"]
