"""Java programs, fetched through the user's own Maven settings and cached."""

import fcntl
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from bridge.devstack.process import program, run

_PLUGIN = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1"
_POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>devstack</artifactId><version>0</version>
  <dependencies>{}</dependencies>
</project>
"""
_DEPENDENCY = "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"


def jars(*coordinates: str) -> Path:
    """A folder with these `group:artifact:version` jars and all that they need."""

    def fetch(work: Path) -> None:
        _maven(work, coordinates, "copy-dependencies", "-DincludeScope=runtime")

    return _cached("+".join(coordinates), fetch)


def unpacked(coordinate: str) -> Path:
    """A folder with the contents of a `group:artifact:version:type:classifier` archive."""
    return _cached(coordinate, lambda work: _maven(work, (), "unpack", f"-Dartifact={coordinate}"))


def _maven(work: Path, dependencies: tuple[str, ...], goal: str, option: str) -> None:
    (work / "pom.xml").write_text(
        _POM.format("".join(_DEPENDENCY.format(*d.split(":")) for d in dependencies))
    )
    run(
        [program("mvn"), "-q", "-B", f"{_PLUGIN}:{goal}", option, f"-DoutputDirectory={work / 'output'}"],
        work / "maven.log",
    )


def _cached(name: str, fetch: Callable[[Path], None]) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tmq-kafka-bridge"
    folder = cache / name.replace(":", "_")
    if folder.exists():
        return folder
    cache.mkdir(parents=True, exist_ok=True)
    # One lock for all artifacts: Maven's own local repository is not safe for concurrent writers.
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            print(f"Downloading {name} into {cache}", file=sys.stderr)
            with tempfile.TemporaryDirectory(dir=cache) as work:
                fetch(Path(work))
                # Renamed into place, so that an interrupted download never looks complete.
                (Path(work) / "output").rename(folder)
    return folder
