"""Tests whether a mapping has the safe reading."""

from bridge.errors import RefusedError
from bridge.mirror.ports import Topic
from bridge.operations.checks.findings import Findings
from bridge.operations.positions.wal import WalInspector, WalRanges
from bridge.operations.protection import foresee
from bridge.service.wiring import Wiring
from bridge.tdengine.grants import refusal_advice
from bridge.tdengine.own_topics import needed_by
from bridge.tdengine.topics import can_subscribe


class ProtectionChecks:
    def __init__(self, wiring: Wiring, topic: Topic) -> None:
        self._wiring = wiring
        self._catalog = wiring.catalog
        self._topic = topic
        self._inspector = WalInspector(wiring.settings, wiring.mapping, wiring.catalog, topic)
        self._refusals: dict[str, RefusedError] = {}

    def subscribe(self) -> WalRanges | None:
        """Tries each topic that `run` would read, or else the user's. None if no such topic exists yet.

        A refusal of one of the bridge's own topics is kept for `report`, which gives all grants at once.
        """
        needed, wals = needed_by(self._topic), {}
        for own in needed:
            try:
                if own.exists(self._catalog):
                    wals[own.name] = self._inspector.read_through(own.name)
            except RefusedError as error:
                self._refusals[own.name] = error
        user_topic = self._wiring.mapping.tmq_topic
        if user_topic and can_subscribe(user_topic) and (self._topic.kind == "query" or not wals):
            return self._inspector.read_through(user_topic)
        return next(iter(wals.values()), None)

    def report(self, findings: Findings) -> None:
        if self._refusals:
            dialect, user = self._catalog.dialect(), self._wiring.settings.tdengine.user
            advice = refusal_advice(dialect, user, self._topic.database, self._refusals)
            findings.add("protection", "failed", advice)
            return
        protection = foresee(self._wiring, self._topic)
        findings.add("protection", "failed" if protection.state == "cannot run" else "ok", protection.text)
