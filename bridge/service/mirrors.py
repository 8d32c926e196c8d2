"""The mappings that a process runs, kept in line with its settings."""

import logging
import time
from collections.abc import Callable
from typing import NamedTuple

from bridge.config.settings import Settings
from bridge.mirror.loop import Loop
from bridge.mirror.mapping import Mirror
from bridge.mirror.status import MappingStatus, StoredMapping
from bridge.service.wiring import Services, Wiring
from bridge.telemetry.instruments import Instruments, MappingObserver

log = logging.getLogger(__name__)

_SHARED = ("name", "tdengine", "kafka", "redis", "schema_registry")


class _Started(NamedTuple):
    wiring: Wiring
    mirror: Mirror


class Mirrors:
    def __init__(self, instruments: Instruments, start: Callable[[Loop], None]) -> None:
        self.services: Services | None = None
        self._instruments = instruments
        self._start = start
        self._running: dict[str, _Started] = {}
        self._leaving: list[_Started] = []

    def apply(self, settings: Settings) -> None:
        """Touches only what has changed. A mapping's two lives may overlap, as two replicas do."""
        old = self.services
        if old is None or any(getattr(old.settings, key) != getattr(settings, key) for key in _SHARED):
            self.services = services = Services(settings)
        else:
            services = old
            services.settings = settings
        wanted = {mapping.name: mapping for mapping in settings.mappings}
        for name, (wiring, _) in list(self._running.items()):
            if services is not old or wanted.get(name) != wiring.mapping:
                log.info("The mapping %s %s", name, "has changed" if name in wanted else "is removed")
                self._retire(name)
        for name, mapping in wanted.items():
            if name not in self._running:
                kind = "TMQ topic" if mapping.tmq_topic else "database"
                log.info("The mapping %s reads the %s %r", name, kind, mapping.source)
                wiring = Wiring(services, mapping)
                ports = wiring.ports(MappingObserver(self._instruments, name))
                mirror = Mirror(wiring.policy, ports, self._start, wiring.auditor())
                self._running[name] = _Started(wiring, mirror)

    def survey(self) -> list[MappingStatus]:
        for left in [started for started in self._leaving if started.mirror.done]:
            self._leaving.remove(left)
            left.wiring.close()
        return [mirror.survey() for _, mirror in self._running.values()]

    def stored(self) -> list[StoredMapping]:
        return [mirror.stored for _, mirror in self._running.values()]

    def close(self, timeout_s: float) -> None:
        for name in list(self._running):
            self._retire(name)
        deadline = time.monotonic() + timeout_s
        while not all(mirror.done for _, mirror in self._leaving):
            if time.monotonic() > deadline:
                log.warning("A service does not answer. The next start reads again what was not committed.")
                return
            time.sleep(0.02)

    def _retire(self, name: str) -> None:
        started = self._running.pop(name)
        self._leaving.append(started)
        started.mirror.close()
