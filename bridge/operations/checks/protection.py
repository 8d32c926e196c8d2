"""Tests whether a mapping has the safe reading, and looks for consumer groups that slow the server down."""

from collections.abc import Collection

from bridge.config.mapping import MappingSettings
from bridge.config.settings import Settings
from bridge.errors import RefusedError
from bridge.mirror.ports import Topic
from bridge.operations.checks.findings import Findings, Result
from bridge.operations.positions.wal import Wal, WalInspector
from bridge.operations.protection import UNPROTECTED, Protection, foresee
from bridge.tdengine.catalog import Catalog
from bridge.tdengine.grants import to_subscribe
from bridge.tdengine.own_topics import OwnTopic, needed_by, rows_topic
from bridge.tdengine.sql import identifier

_RESULTS: dict[str, Result] = {"unprotected": "warning", "cannot run": "failed"}


class ProtectionChecks:
    def __init__(self, settings: Settings, mapping: MappingSettings, catalog: Catalog, topic: Topic) -> None:
        self._settings = settings
        self._mapping = mapping
        self._catalog = catalog
        self._topic = topic
        self._inspector = WalInspector(settings, mapping, catalog, topic)
        self._refusals: dict[OwnTopic, RefusedError] = {}

    def subscribe(self) -> Wal | None:
        """Tries each topic that `run` would read. None if no such topic exists yet.

        A refusal of one of the bridge's own topics is kept for `report`, since `run` goes on without them.
        """
        needed, wals = needed_by(self._topic), {}
        for own in needed:
            try:
                if own.exists(self._catalog):
                    wals[own.name] = self._inspector.read_through(own.name)
            except RefusedError as error:
                self._refusals[own] = error
        if self._mapping.tmq_topic and (self._topic.kind == "query" or len(wals) < len(needed)):
            return self._inspector.read_through(self._mapping.tmq_topic)
        return next(iter(wals.values()), None)

    def report(self, findings: Findings, also_wanted: Collection[OwnTopic]) -> Protection:
        protection = self._refused() or foresee(
            self._catalog, self._settings.tdengine, self._mapping, self._topic, also_wanted
        )
        findings.add("protection", _RESULTS.get(protection.state, "ok"), protection.text)
        if self._topic.kind == "stable":
            self._report_leftovers(findings, protection)
        return protection

    def _refused(self) -> Protection | None:
        if not self._refusals:
            return None
        cause = " ".join(
            f"It cannot subscribe to {own.name}. {error}" for own, error in self._refusals.items()
        )
        dialect, user = self._catalog.dialect(), self._settings.tdengine.user
        grants = " ".join(f"{to_subscribe(dialect, user, own.database, own.name)};" for own in self._refusals)
        text = f"{cause} If a right is lacking, run in TDengine: {grants}"
        if self._mapping.database is not None and rows_topic(self._topic.database) in self._refusals:
            return Protection("cannot run", text)
        return Protection("unprotected", f"{UNPROTECTED} {text}")

    def _report_leftovers(self, findings: Findings, protection: Protection) -> None:
        topic, ours = self._topic, self._settings.tmq_group(self._mapping)

        def is_unused(group: str) -> bool:
            # The first two are the names that earlier releases used. A protected mapping uses no group here.
            return group in (ours, f"{ours}.inspect") or (
                protection.state == "protected" and group.startswith(f"{ours}.")
            )

        groups = self._catalog.groups(topic.name)
        if unused := sorted(
            name for name, has_member in groups.items() if is_unused(name) and not has_member
        ):
            drops = " ".join(
                f"DROP CONSUMER GROUP {identifier(g)} ON {identifier(topic.name)};" for g in unused
            )
            findings.add(
                "consumer groups",
                "warning",
                f"The bridge no longer uses {' and '.join(unused)}, and keeps no position there. "
                f"Each group on {topic.name} makes the server list the tables of {topic.table} whenever a "
                f"table is created. Run in TDengine: {drops}",
            )
