"""The result of a comparison."""

import base64
import math
import shlex
from collections import defaultdict
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any, Literal

from bridge.mirror.holes import Hole
from bridge.verify.layout import Fault
from bridge.verify.row_status import DIFFERENCES, NOT_JUDGED, OUT_OF_REACH, REPAIRABLE, RowStatus
from bridge.verify.row_store import unpack_key
from bridge.verify.scope import Span
from bridge.verify.topics import Place
from bridge.verify.values import time_text

Verdict = Literal["match", "partial", "different", "inconclusive"]

_EXAMPLES = 5
_LISTED_TABLES = 1000
_REPAIRED_TABLES = 20
_SHOWN_LENGTH = 200


@dataclass(slots=True)
class TableCount:
    rows: int
    first: int
    last: int


@dataclass(slots=True)
class StatusCount:
    rows: int = 0
    tables: dict[str, TableCount] = field(default_factory=dict)
    examples: list[tuple[str, int, str, list[Fault]]] = field(default_factory=list)

    def add(self, table: str, ticks: int, row_key: str, faults: list[Fault]) -> None:
        self.rows += 1
        extent = self.tables.setdefault(table, TableCount(0, ticks, ticks))
        extent.rows += 1
        extent.first, extent.last = min(extent.first, ticks), max(extent.last, ticks)
        if len(self.examples) < _EXAMPLES:
            self.examples.append((table, ticks, row_key, faults))


@dataclass(frozen=True, slots=True)
class Basis:
    """Where and when a comparison was made."""

    site: str
    started: float
    server_version: str


@dataclass(slots=True)
class Report:
    mapping: str
    basis: Basis
    precision: int
    span: Span
    stored_rows: int
    records: int
    foreign_records: int
    unreadable_records: int
    unreadable_examples: list[str]
    verified: int
    repairable: tuple[RowStatus, ...] = REPAIRABLE
    deleted: int = 0
    behind: bool = False
    """Rows differ that a running bridge may not have reached yet."""
    findings: dict[RowStatus, StatusCount] = field(default_factory=lambda: defaultdict(StatusCount))
    notes: list[str] = field(default_factory=list)
    coverage: dict[str, Any] = field(default_factory=dict)
    kafka_offsets: dict[Place, tuple[int, int]] = field(default_factory=dict)
    """The first offset read, and the first one not read."""
    wal_offsets: dict[int, int | None] = field(default_factory=dict)
    repaired: dict[str, int] | None = None
    """How many rows the bridge was asked for before this comparison, by what was wrong with them."""

    def add(self, outcome: RowStatus, table: str, ticks: int, row_key: str, faults: list[Fault]) -> None:
        if outcome is RowStatus.VERIFIED:
            self.verified += 1
        elif outcome is RowStatus.DELETED:
            self.deleted += 1
        else:
            self.findings[outcome].add(table, ticks, row_key, faults)

    def count(self, *outcomes: RowStatus) -> int:
        return sum(finding.rows for outcome, finding in self.findings.items() if outcome in outcomes)

    @property
    def verdict(self) -> Verdict:
        if self.count(*DIFFERENCES) or self.unreadable_records:
            return "different"
        if not self.count(*NOT_JUDGED):
            return "match"
        return "inconclusive" if self.behind or not self.verified else "partial"

    @property
    def lacks_no_row(self) -> bool:
        """Whether it has compared all timestamps, and found nothing to repair."""
        is_complete = self.span == Span() and not self.behind and not self.unreadable_records
        return is_complete and self.verdict != "inconclusive" and not self.count(*self.repairable)

    def has_judged(self, hole: Hole) -> bool:
        """Whether none of the hole's rows was passed over."""
        if hole.cause == "bad_name" or (hole.cause == "bad_row" and self.count(RowStatus.DEAD_LETTER)):
            return False
        return not any(
            (not hole.tables or table in hole.tables)
            and (hole.from_time is None or hole.from_time <= extent.last)
            and (hole.to_time is None or extent.first < hole.to_time)
            for outcome, finding in self.findings.items()
            if outcome in OUT_OF_REACH
            for table, extent in finding.tables.items()
        )

    def repair(self, options: list[str]) -> str | None:
        """The command that copies the missing and different rows again, with `options` added."""
        broken = [item for o, f in self.findings.items() if o in self.repairable for item in f.tables.items()]
        if not broken:
            return None
        words = ["tmq-bridge", "backfill", self.mapping]
        words += ["--from", self._time(min(extent.first for _, extent in broken))]
        words += ["--to", self._time(max(extent.last for _, extent in broken) + 1)]
        tables = sorted({table for table, _ in broken})
        if len(tables) <= _REPAIRED_TABLES:
            words += [word for table in tables for word in ("--table", table)]
        return shlex.join(words + options)

    def document(self, options: list[str]) -> dict[str, Any]:
        return {
            "mapping": self.mapping,
            "result": self.verdict,
            "site": self.basis.site,
            "time": time_text(int(self.basis.started * 1000), precision=0),
            "version": version("tmq-kafka-bridge"),
            "tdengine_version": self.basis.server_version,
            "from": self._time(self.span.start) if self.span.start > Span().start else None,
            "to": self._time(self.span.end) if self.span.end < Span().end else None,
            "stored_rows": self.stored_rows,
            "records": self.records,
            "foreign_records": self.foreign_records,
            "verified": self.verified,
            "deleted": self.deleted,
            **{outcome.label: self.count(outcome) for outcome in DIFFERENCES},
            "unreadable": self.unreadable_records,
            "not_judged": {o.label: self.count(o) for o in NOT_JUDGED if o in self.findings},
            "findings": [self._finding(o) for o in DIFFERENCES + NOT_JUDGED if o in self.findings],
            "unreadable_examples": self.unreadable_examples,
            "notes": self.notes,
            "repair": self.repair(options),
            "repaired": self.repaired,
            "changelog": RowStatus.EXTRA in self.repairable,
            **self.coverage,
            "offsets": {
                "kafka": [
                    {"topic": topic, "partition": partition, "start": start, "end": end}
                    for (topic, partition), (start, end) in sorted(self.kafka_offsets.items())
                ],
                "wal": [{"vgroup": v, "offset": offset} for v, offset in sorted(self.wal_offsets.items())],
            },
        }

    def _finding(self, outcome: RowStatus) -> dict[str, Any]:
        finding = self.findings[outcome]
        worst = sorted(finding.tables.items(), key=lambda item: (-item[1].rows, item[0]))
        return {
            "kind": outcome.label,
            "judged": outcome in DIFFERENCES,
            "meaning": f"These rows {outcome.value}.",
            "rows": finding.rows,
            "table_count": len(worst),
            "tables": [
                {"table": table, "rows": e.rows, "first": self._time(e.first), "last": self._time(e.last)}
                for table, e in worst[:_LISTED_TABLES]
            ],
            "examples": [
                {
                    "table": table,
                    "time": self._time(ticks),
                    "key": _shown(unpack_key(row_key)),
                    "fields": [
                        {"name": name, "expected": _shown(want), "found": _shown(found)}
                        for name, want, found in faults
                    ],
                }
                for table, ticks, row_key, faults in finding.examples
            ],
        }

    def _time(self, ticks: int) -> str:
        return time_text(ticks, self.precision)


def _shown(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_shown, value))
    if isinstance(value, bytes):
        value = "base64:" + base64.b64encode(value[:_SHOWN_LENGTH]).decode()
    elif isinstance(value, float) and not math.isfinite(value):
        value = repr(value)
    return value[:_SHOWN_LENGTH] + "…" if isinstance(value, str) and len(value) > _SHOWN_LENGTH else value
