"""The CPU that `verify` takes for a row, against another release. Both judge the same records, in turns."""

import json
import os
import resource
import subprocess
from pathlib import Path
from statistics import median

from bench.measure import print_target
from bench.shapes import BULK, FLEET, WIDE
from bench.stage import Stage, WrongOutputError
from bridge.devstack.bridge_process import COMMAND, release_env

_MOST_CPU = 0.25
_VGROUPS = 2


def verify(stage: Stage) -> bool:
    met = []
    for shape in (BULK, FLEET, WIDE):
        with stage.database(shape.scaled(rows=stage.scale), _VGROUPS) as database, stage.topic() as topic:
            stage.mirror(database, topic, stage.url)
            config, rows = stage.config(database, topic, stage.url), database.shape.rows
            pairs = [
                [_cpu_us(config, rows, release) for release in (None, stage.release)]
                for _ in range(stage.repeats)
            ]
        detail = " against ".join(f"{median(pair[i] for pair in pairs):.1f}" for i in (0, 1)) + " µs a row"
        ratios = [ours / theirs for ours, theirs in pairs]
        met.append(
            print_target(f"CPU of `verify`, {shape.name}", ratios, _MOST_CPU, "times the release", detail)
        )
    return all(met)


def _cpu_us(config: Path, rows: int, release: Path | None) -> float:
    """Of the whole process, its start included."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        [*COMMAND, "verify", "m", "--json", "-c", config],
        # Python looks for `bridge` in the current folder first.
        cwd=release,
        env=os.environ | release_env(release),
        capture_output=True,
        text=True,
        check=False,
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode or json.loads(done.stdout)["verified"] != rows:
        raise WrongOutputError(f"`verify` did not find {rows:,} equal rows: {done.stdout}{done.stderr}")
    return (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) / rows * 1e6
