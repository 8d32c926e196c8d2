"""`tmq-bridge run`: the main thread, which follows signals and the configuration."""

import gc
import logging
import os
import queue
import signal
import socket
import time
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from bridge.config.services import HttpSettings, LogSettings
from bridge.config.settings import ENV_PREFIX, Settings
from bridge.config.variables import variable_warnings
from bridge.errors import StopError
from bridge.offsets.replicas import ReplicaStatuses
from bridge.service.allocator import tune_allocator
from bridge.service.config_watch import ConfigWatch, load_checked
from bridge.service.mirrors import Mirrors
from bridge.service.reporter import Reporter
from bridge.service.threads import Threads
from bridge.telemetry.instruments import Instruments
from bridge.telemetry.logs import configure_logs
from bridge.telemetry.providers import Providers
from bridge.telemetry.routes import Routes

log = logging.getLogger(__name__)

_TICK_S = 1
_SHUTDOWN_S = 10
_COLLECT_S = 10

Early = TypeVar("Early", HttpSettings, LogSettings)


class Process:
    """Starts the mappings, applies each new configuration, gathers the status once a second, and shuts down.

    Thread: the main one, since only that may handle signals.
    """

    def __init__(self, path: Path, exit_on_stop: bool, wait_for_config: bool) -> None:
        # A SimpleQueue is safe to use in a signal handler.
        self._signals: queue.SimpleQueue[int] = queue.SimpleQueue()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda number, _: self._signals.put(number))
        configure_logs(_from_environment("log", LogSettings()))
        tune_allocator()
        self._exit_on_stop = exit_on_stop
        # Whether a busy port is only logged. It ends an ordinary start, but never a sidecar or a reload.
        self._must_stay = wait_for_config
        self._watch = ConfigWatch(path)
        self._settings = self._watch.poll(force=True) if wait_for_config else load_checked(path)
        owner = f"{socket.gethostname()}/{os.getpid()}"
        self._providers = Providers(owner)
        self._instruments = Instruments(self._providers.meter, self._providers.tracer)
        self._threads = Threads()
        self._mirrors = Mirrors(self._instruments, self._threads.start)
        self._reporter = Reporter(owner)
        self._collected_at = time.monotonic()
        self._routes: Routes | None = None
        self._http: HttpSettings | None = None
        self._http_error: str | None = None

    def run(self) -> int:
        """Returns the exit code."""
        if self._settings is None:
            self._listen(_from_environment("http", HttpSettings(enabled=False)))
        else:
            self._apply(self._settings)
        self._must_stay = True
        # The objects that exist by now live as long as the process, so collections need not look at them.
        gc.freeze()
        self._threads.start(self._reporter)
        while not (self._survey() and self._exit_on_stop):
            number = None
            with suppress(queue.Empty):
                number = self._signals.get(timeout=_TICK_S)
            if number in (signal.SIGTERM, signal.SIGINT):
                self._close()
                return 0
            if settings := self._watch.poll(force=number == signal.SIGHUP):
                log.info("The configuration is reloaded")
                self._apply(settings)
            elif self._settings is not None:
                # A port that was busy may be free by now.
                self._listen(self._settings.http)
            self._collect()
        self._close()
        return 1

    def _apply(self, settings: Settings) -> None:
        self._settings = settings
        configure_logs(settings.log)
        for warning in variable_warnings(settings):
            log.warning("%s", warning)
        self._listen(settings.http)
        self._mirrors.apply(settings)
        if self._mirrors.services is not None:
            self._reporter.statuses = ReplicaStatuses(self._mirrors.services.redis, settings.name)

    def _listen(self, http: HttpSettings) -> None:
        if http == self._http:
            return
        if self._routes is not None:
            self._routes.close()
        self._routes = self._http = None
        try:
            if http.enabled:
                reporter = self._reporter
                self._routes = Routes(http, lambda: reporter.status, self._threads.stuck, reporter.overview)
            self._http, self._http_error = http, None
        except StopError as error:
            if not self._must_stay:
                raise
            if str(error) != self._http_error:
                log.error("%s", error)
            self._http_error = str(error)

    def _survey(self) -> bool:
        """Whether a mapping has stopped."""
        mappings = self._mirrors.survey()
        site = self._settings.name if self._settings else None
        self._reporter.update(site, mappings, self._mirrors.stored(), self._watch.error)
        self._instruments.report(mappings, config_valid=self._watch.error is None)
        return any(mapping.state == "stopped" for mapping in mappings)

    def _collect(self) -> None:
        """Collects garbage now and then, even while the process is idle.

        A Kafka client's threads and connections end only when it is freed, and a failed call can leave it in
        a reference cycle.
        """
        if time.monotonic() - self._collected_at > _COLLECT_S:
            self._collected_at = time.monotonic()
            gc.collect()

    def _close(self) -> None:
        log.info("Committing and leaving")
        self._reporter.closing = True
        self._reporter.wake.set()
        self._mirrors.close(_SHUTDOWN_S)
        self._providers.close()
        deadline = time.monotonic() + 0.5
        while not self._reporter.done and time.monotonic() < deadline:
            time.sleep(0.01)


def _from_environment(section: str, fallback: Early) -> Early:
    """One section from the environment alone, so that probes and logs work before a file has loaded."""
    kind = type(fallback)
    variables = {key: f"{ENV_PREFIX}{section}__{key}".upper() for key in kind.model_fields}
    try:
        return kind.model_validate({key: os.getenv(name) or None for key, name in variables.items()})
    except ValidationError:
        return fallback
