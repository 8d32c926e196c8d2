"""Services that only tests, benchmarks and trials use. They are not part of the wheel."""
