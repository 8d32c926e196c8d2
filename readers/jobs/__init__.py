"""Programs that run inside a reader's own environment. Each writes its rows as JSON to `rows.json`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from bridge.devstack.process import Process
from chaos.rig import wait_for
from readers.compare import exact_json
from readers.rows import Row

JOBS = Path(__file__).parent


def run_job(command: Sequence[str | Path], folder: Path, env: Mapping[str, str] | None = None) -> list[Row]:
    with Process(command, folder / "job.log", env) as job:
        wait_for(lambda: not job.running, f"the job in {folder}", 600)
        if code := job.wait():
            raise job.failure(f"exited with {code}")
    return [exact_json(line) for line in (folder / "rows.json").read_bytes().splitlines()]
