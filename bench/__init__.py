"""Benchmarks on a real TDengine and a real Kafka. docs/performance.md has the method and the figures."""
