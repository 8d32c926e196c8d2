"""Turns what the mappings do and report into metrics and spans."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import get_args

from opentelemetry.metrics import CallbackOptions, Meter, Observation
from opentelemetry.trace import SpanKind, Tracer

from bridge.mirror.audit import AuditState
from bridge.mirror.holes import Cause, of_cause
from bridge.mirror.ports import Output
from bridge.mirror.status import OWN_STATES, MappingStatus
from bridge.telemetry.catalogue import METRICS, Metric

_COMMIT_BUCKETS_S = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)

Gauges = dict[str, list[Observation]]


class Instruments:
    def __init__(self, meter: Meter, tracer: Tracer) -> None:
        self.tracer = tracer
        self._gauges: Callable[[], Gauges] = dict
        self._seen: set[tuple[str, int]] = set()
        self.counters = {
            m.name: meter.create_counter(m.otel_name, m.unit, m.description)
            for m in METRICS
            if m.kind == "counter"
        }
        (timing,) = (metric for metric in METRICS if metric.kind == "histogram")
        self.commit_duration = meter.create_histogram(
            timing.otel_name,
            timing.unit,
            timing.description,
            explicit_bucket_boundaries_advisory=_COMMIT_BUCKETS_S,
        )
        for m in METRICS:
            if m.kind == "gauge":
                meter.create_observable_gauge(m.otel_name, [self._reader(m)], m.unit, m.description)

    def report(self, mappings: Sequence[MappingStatus], config_valid: bool) -> None:
        for mapping in mappings:
            for vgroup in mapping.vgroups:
                # Prometheus sees a counter's first increase only if it has scraped the counter at 0.
                if (mapping.name, vgroup.vgroup) not in self._seen:
                    self._seen.add((mapping.name, vgroup.vgroup))
                    for name in self.counters.keys() - {"rebalances"}:
                        self.counters[name].add(0, {"mapping": mapping.name, "vgroup": str(vgroup.vgroup)})
        # A report comes every second and a scrape far less often, so the gauges are built when first read.
        self._gauges = cache(partial(_gauges_of, mappings, config_valid))

    def _reader(self, metric: Metric) -> Callable[[CallbackOptions], Iterable[Observation]]:
        return lambda _: self._gauges().get(metric.name, ())


def _gauges_of(mappings: Sequence[MappingStatus], config_valid: bool) -> Gauges:
    gauges: Gauges = {metric.name: [] for metric in METRICS}

    def observe(name: str, value: float | None, labels: dict[str, str]) -> None:
        if value is not None:
            gauges[name].append(Observation(value, labels))

    observe("config.valid", int(config_valid), {})
    for mapping in mappings:
        labels = {"mapping": mapping.name}
        gauges["mapping.state"] += _one_hot(mapping.state, labels)
        observe("mapping.protected", _protected(mapping), labels)
        observe("database_vgroups", mapping.database_vgroups, labels)
        for vgroup in mapping.vgroups:
            labels = {"mapping": mapping.name, "vgroup": str(vgroup.vgroup)}
            gauges["worker.state"] += _one_hot(vgroup.state, labels)
            observe("lag", vgroup.lag, labels)
            observe("wal_headroom", vgroup.wal_headroom_s, labels)
            if audit := vgroup.audit:
                gauges["audit.state"] += _one_hot(audit.state, labels, get_args(AuditState))
                observe("audit.until", audit.audited_until, labels)
                observe("audit.overdue", audit.overdue_s, labels)
            # A worker with no offset has not read its checkpoint, which has the holes.
            if vgroup.offset is not None:
                for cause in get_args(Cause):
                    observe("holes", len(of_cause(vgroup.holes, cause)), labels | {"cause": cause})
                observe("incomplete_tables", len(vgroup.incomplete), labels)
                observe("audit.unrepaired_rows", audit.unrepaired_rows if audit else None, labels)
    return gauges


def _protected(mapping: MappingStatus) -> int | None:
    """None until the mapping has reached TDengine, since it cannot know before."""
    if mapping.unprotected:
        return 0
    return None if mapping.database_vgroups is None else 1


def _one_hot(state: str, labels: dict[str, str], states: Sequence[str] = OWN_STATES) -> list[Observation]:
    return [Observation(int(state == other), labels | {"state": other}) for other in states]


class MappingObserver:
    def __init__(self, instruments: Instruments, mapping: str) -> None:
        self._instruments = instruments
        self._labels = {"mapping": mapping}

    @contextmanager
    def transaction(self, vgroup: int, output: Output, offset: int) -> Iterator[None]:
        instruments, labels = self._instruments, self._labels | {"vgroup": str(vgroup)}
        attributes: dict[str, str | int] = {
            **labels,
            "offset": offset,
            "rows": output.rows,
            "bytes": output.size,
        }
        started = time.monotonic()
        try:
            with instruments.tracer.start_span("transaction", kind=SpanKind.PRODUCER, attributes=attributes):
                yield
        except Exception:
            instruments.counters["aborts"].add(1, labels)
            raise
        instruments.commit_duration.record(time.monotonic() - started, self._labels)
        counts = {
            "commits": 1,
            "rows": output.rows,
            "history_rows": output.history_rows,
            "committed": output.size,
            "dead_letters": output.dead_letters,
            "gaps": output.gaps,
            "unread_drops": output.unread_drops,
            "audit.missing_rows": output.missing_rows,
            "audit.different_rows": output.different_rows,
            "audit.surplus_rows": output.surplus_rows,
        }
        for name, count in counts.items():
            if count:
                instruments.counters[name].add(count, labels)

    def rebalanced(self) -> None:
        self._instruments.counters["rebalances"].add(1, self._labels)
