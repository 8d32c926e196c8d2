"""Every metric. docs/metrics.md is made from this list."""

from dataclasses import dataclass
from typing import Literal

_SUFFIXES = {"s": "_seconds", "By": "_bytes"}
_VGROUP = ("mapping", "vgroup")


@dataclass(frozen=True, slots=True)
class Metric:
    name: str
    kind: Literal["counter", "gauge", "histogram"]
    labels: tuple[str, ...]
    description: str
    unit: str = ""

    @property
    def otel_name(self) -> str:
        return f"tmq_bridge.{self.name}"

    @property
    def prometheus_name(self) -> str:
        total = "_total" if self.kind == "counter" else ""
        return self.otel_name.replace(".", "_") + _SUFFIXES.get(self.unit, "") + total


METRICS = (
    Metric("rows", "counter", _VGROUP, "Rows committed to Kafka, those from history included."),
    Metric("history_rows", "counter", _VGROUP, "Rows committed that were copied from storage."),
    Metric(
        "committed", "counter", _VGROUP, "Size of the keys and values committed, before compression.", "By"
    ),
    Metric("commits", "counter", _VGROUP, "Transactions committed."),
    Metric("aborts", "counter", _VGROUP, "Transactions that failed, or whose outcome was unknown."),
    Metric("dead_letters", "counter", _VGROUP, "Rows sent to the dead-letter topic."),
    Metric("gaps", "counter", _VGROUP, "WAL ranges that expired unread, and were skipped or backfilled."),
    Metric(
        "unread_drops", "counter", _VGROUP, "Tables that were dropped while they may have had unread rows."
    ),
    Metric(
        "audit.missing_rows", "counter", _VGROUP, "Stored rows that Kafka lacked, and the audit has sent."
    ),
    Metric(
        "audit.different_rows",
        "counter",
        _VGROUP,
        "Stored rows that the audit has sent after a record with other values.",
    ),
    Metric("audit.surplus_rows", "counter", _VGROUP, "Records whose rows TDengine logged and did not store."),
    Metric("rebalances", "counter", ("mapping",), "Changes to the vgroups that this process has."),
    Metric("commit.duration", "histogram", ("mapping",), "Time from a transaction's start to its end.", "s"),
    Metric(
        "lag", "gauge", _VGROUP, "WAL versions after the checkpoint. A version can hold many rows, or none."
    ),
    Metric("wal_headroom", "gauge", _VGROUP, "Least time for which the unread WAL is still kept.", "s"),
    Metric("worker.state", "gauge", (*_VGROUP, "state"), "1 for the vgroup's state, and 0 for the others."),
    Metric(
        "mapping.state", "gauge", ("mapping", "state"), "1 for the mapping's state, and 0 for the others."
    ),
    Metric(
        "mapping.protected",
        "gauge",
        ("mapping",),
        "0 while the mapping is stopped for lack of the bridge's own TMQ topics.",
    ),
    Metric("holes", "gauge", (*_VGROUP, "cause"), "Open holes: stored rows that Kafka may lack."),
    Metric(
        "incomplete_tables",
        "gauge",
        _VGROUP,
        "Tables in holes that no copy is working through. A hole of every table counts as one.",
    ),
    Metric(
        "database_vgroups", "gauge", ("mapping",), "Vgroups of the mapping's database, whoever owns them."
    ),
    Metric(
        "audit.state",
        "gauge",
        (*_VGROUP, "state"),
        "1 for the state of the vgroup's audit, and 0 for the others.",
    ),
    Metric("audit.until", "gauge", _VGROUP, "Unix time up to which recent rows are audited.", "s"),
    Metric("audit.overdue", "gauge", _VGROUP, "Time by which the audit's next pass or sweep is late.", "s"),
    Metric(
        "audit.unrepaired_rows",
        "gauge",
        _VGROUP,
        "Rows known to be lacking in holes of `audit` and `unverified`.",
    ),
    Metric("config.valid", "gauge", (), "0 while the configuration on disk is wrong and not in force."),
)
