"""Java programs that only tests use."""

from pathlib import Path

from bridge.devstack.cache import cached
from bridge.devstack.maven import run_goal

JAVA_AVRO = "org.apache.avro:avro:1.12.0"


def unpacked(coordinate: str) -> Path:
    """A folder with the contents of a `group:artifact:version:type:classifier` archive."""
    return cached(coordinate, lambda work: run_goal(work, (), "unpack", f"-Dartifact={coordinate}"))
