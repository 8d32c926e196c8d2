"""A PostgreSQL server from the system's packages."""

import os
import shutil
import signal
import subprocess
from pathlib import Path
from typing import Any

from bridge.devstack.process import LOOPBACK, Process, ServiceError, free_port, program, run
from bridge.devstack.service import Service
from readers.compare import exact_json

USER = "postgres"


class Postgres(Service):
    def __init__(self) -> None:
        self.port = free_port()
        self._process: Process | None = None

    def rows(self, table: str) -> list[dict[str, Any]]:
        """None while the table does not exist."""
        return [exact_json(line) for line in self.query(f"SELECT row_to_json(t) FROM {table} t")]

    def query(self, sql: str) -> list[str]:
        psql = [
            str(_programs() / "psql"),
            "-XAt",
            "-h",
            LOOPBACK,
            "-p",
            str(self.port),
            "-U",
            USER,
            "-c",
            sql,
        ]
        return subprocess.run(psql, capture_output=True, encoding="utf-8", check=False).stdout.splitlines()

    def _open(self) -> None:
        owner: list[str] = []
        # The server refuses to run as root.
        if os.geteuid() == 0:
            shutil.chown(self.folder, "nobody")
            owner = [program("setpriv"), "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
        data = self.folder / "data"
        options = ["--auth=trust", f"--username={USER}", "--encoding=UTF8", "--no-locale", "--no-sync"]
        run([*owner, _programs() / "initdb", *options, data], self.folder / "initdb.log")
        options = ["-h", LOOPBACK, "-p", str(self.port), "-k", "", "-F", "-c", "timezone=UTC"]
        self._process = Process([*owner, _programs() / "postgres", "-D", data, *options], self.folder / "log")
        self._process.wait_until(lambda: bool(self.query("SELECT 1")))

    def _close(self) -> None:
        if self._process:
            # Its children leave the process group, and only the server can end them.
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait(30)
            self._process.kill()


def _programs() -> Path:
    # Debian keeps the server's programs off PATH.
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if found is None:
        raise ServiceError(
            "initdb is not on PATH. Install PostgreSQL (on Debian: apt-get install postgresql)."
        )
    return Path(found).resolve().parent
