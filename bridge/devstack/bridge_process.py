"""`tmq-bridge` as a child process, driven as an operator would."""

import json
import signal
import subprocess
import sys
from collections.abc import Mapping
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any, Self

from bridge.devstack.process import LOOPBACK, Process, ServiceError, free_port

COMMAND = (sys.executable, "-m", "bridge")


def write_config(path: Path, config: Mapping[str, Any]) -> Path:
    """In one step, since a running bridge watches the file. JSON is YAML."""
    draft = path.with_name(f".{path.name}")
    draft.write_text(json.dumps(config, indent=2, default=str))
    return draft.replace(path)


def command(config: Path, *arguments: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [*COMMAND, *arguments, "-c", config], input=stdin, capture_output=True, text=True, check=False
    )


def release_env(checkout: Path | None) -> dict[str, str]:
    """The environment in which a `BridgeProcess` runs the code of another checkout, or with None this one."""
    if checkout is None:
        return {}
    # Python would pass over a wrong path in silence, and this checkout would be compared with itself.
    if not (checkout / "bridge" / "__main__.py").is_file() or not any(checkout.glob("bridge/*/*.so")):
        raise ServiceError(
            f"{checkout} is not a built checkout of the bridge. Check a release out there, "
            f"and run in it: {sys.executable} setup.py build_ext --inplace"
        )
    return {"PYTHONPATH": str(checkout.resolve())}


class BridgeProcess:
    """One replica, with an HTTP port and a log of its own that outlast its restarts."""

    def __init__(self, config: Path, *flags: str, env: Mapping[str, str] | None = None) -> None:
        self.port = free_port()
        self.log = config.parent / f"bridge-{self.port}.log"
        self._command = [*COMMAND, "run", "-c", str(config), *flags]
        self._env = {
            "TMQ_BRIDGE_HTTP__HOST": LOOPBACK,
            "TMQ_BRIDGE_HTTP__PORT": str(self.port),
            **(env or {}),
        }
        self.process = Process(self._command, self.log, self._env)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def kill(self) -> None:
        self.process.kill()

    def restart(self) -> None:
        """With SIGKILL, if it still runs."""
        self.kill()
        self.process = Process(self._command, self.log, self._env)

    def terminate(self) -> int:
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(30)

    def get(self, route: str) -> tuple[int, str]:
        """The code is 0 if nothing answers."""
        connection = HTTPConnection(LOOPBACK, self.port, timeout=5)
        try:
            connection.request("GET", route)
            response = connection.getresponse()
            return response.status, response.read().decode()
        except (OSError, HTTPException):
            return 0, ""
        finally:
            connection.close()

    def mappings(self) -> dict[str, Any]:
        """Each mapping's part of `/status`, by name."""
        code, body = self.get("/status")
        return {mapping["name"]: mapping for mapping in json.loads(body)["mappings"]} if code == 200 else {}

    def vgroups(self) -> list[dict[str, Any]]:
        return [vgroup for mapping in self.mappings().values() for vgroup in mapping["vgroups"]]

    def metric(self, name: str) -> float:
        """Summed over its labels."""
        lines = self.get("/metrics")[1].splitlines()
        return sum(
            float(line.rpartition(" ")[2]) for line in lines if line.startswith((name + "{", name + " "))
        )
