"""Child processes that cannot outlive this one."""

import os
import random
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

LOOPBACK = "127.0.0.1"

_DEBIAN_PACKAGES = {"java": "openjdk-17-jre-headless", "mvn": "maven", "redis-server": "redis-server"}
_ports_given: set[int] = set()


class ServiceError(Exception):
    """A local service could not be fetched or started."""


def program(name: str) -> str:
    """The path of a program on PATH."""
    path = shutil.which(name)
    if path is None:
        raise ServiceError(
            f"{name} is not on PATH. Run `make system` in the checkout, or install it yourself "
            f"(on Debian: apt-get install {_DEBIAN_PACKAGES.get(name, name)})."
        )
    return path


def free_port() -> int:
    """A loopback port below the ephemeral range, so no outgoing connection takes it during a restart."""
    # Tests seed the module's shared generator. With that one, parallel runs would choose the same ports.
    for port in random.SystemRandom().sample(range(12_000, 32_000), 200):
        if port not in _ports_given:
            with socket.socket() as probe, suppress(OSError):
                probe.bind((LOOPBACK, port))
                _ports_given.add(port)
                return port
    raise ServiceError("No free loopback port was found between 12000 and 32000.")


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


class Process:
    """A running command whose output is appended to `log`.

    It shares a process group with a shell that kills the group once its input closes, which the kernel
    does however this process ends. PR_SET_PDEATHSIG would fire when the spawning *thread* ends, miss
    grandchildren, and exist on Linux alone.
    """

    def __init__(
        self, command: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.log = log
        self._name = Path(command[0]).name
        self._guard = subprocess.Popen(
            # A group that is orphaned with a frozen member gets SIGHUP, which the guard must survive.
            ["/bin/sh", "-c", "trap '' HUP; read _; kill -s KILL 0"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        try:
            with log.open("ab") as output:
                self._child = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    cwd=log.parent,
                    env={**os.environ, **(env or {})},
                    process_group=self._guard.pid,
                )
        except BaseException:
            self._guard.communicate()
            raise

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def send_signal(self, number: signal.Signals) -> None:
        self._child.send_signal(number)

    def wait(self, timeout_s: float | None = None) -> int:
        return self._child.wait(timeout_s)

    def kill(self) -> None:
        """SIGKILL the command and its descendants. Safe to repeat."""
        self._child.kill()
        self._child.wait()
        if self._guard.returncode is None:
            self._guard.communicate()

    def wait_until(self, ready: Callable[[], bool], timeout_s: float = 120) -> None:
        deadline = time.monotonic() + timeout_s
        while not ready():
            if not self.running:
                raise self.failure(f"exited with {self._child.returncode} while starting")
            if time.monotonic() > deadline:
                raise self.failure(f"was not ready after {timeout_s:g} s")
            time.sleep(0.05)

    def failure(self, what: str) -> ServiceError:
        tail = "\n".join(self.log.read_text(errors="replace").splitlines()[-30:])
        return ServiceError(f"{self._name} {what}. The end of {self.log.name}:\n{tail}")


def run(command: Sequence[str | Path], log: Path) -> None:
    """Run a command to its end, and raise if it fails."""
    with Process(command, log) as process:
        if code := process.wait():
            raise process.failure(f"exited with {code}")
