"""Downloads that are kept between runs."""

import fcntl
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path


def cached(name: str, fetch: Callable[[Path], None]) -> Path:
    """`fetch` is given a working folder, and fills `output` in it."""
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
