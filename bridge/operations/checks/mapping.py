"""Tests one mapping: its TMQ topic, schemas, Kafka topics and checkpoints."""

from bridge.columns.patterns import TablePatterns
from bridge.errors import StopError
from bridge.mirror import troubles
from bridge.mirror.acquire import check_belongs
from bridge.mirror.checkpoint import Checkpoint, Identity
from bridge.mirror.ports import Topic, WalRange
from bridge.mirror.wording import naming
from bridge.operations.checks import tdengine
from bridge.operations.checks.audit import check_audit
from bridge.operations.checks.findings import Findings
from bridge.operations.checks.kafka import KafkaChecks
from bridge.operations.checks.protection import ProtectionChecks
from bridge.operations.checks.requirements import mapping_topics, row_topics
from bridge.operations.checks.sites import check_other_sites, conflicts_of
from bridge.operations.coverage import MAX_FAMILIES, Coverage, family_names, virtual_note
from bridge.operations.positions.extent import count_tables, history_note
from bridge.operations.positions.stored import read_stored_positions
from bridge.operations.preview.dry_run import DryRun
from bridge.operations.wording import listed, some_of
from bridge.repair.selection import check_copyable
from bridge.service.column_survey import survey_columns
from bridge.service.wiring import Wiring
from bridge.tdengine.sql import identifier
from bridge.tdengine.topics import outdated_star

_KINDS = {"query": "query", "stable": "supertable", "database": "database"}
_AGAIN = "Try again."


class MappingChecks:
    def __init__(self, wiring: Wiring) -> None:
        self.findings = Findings(f"mapping {wiring.mapping.name}")
        self.coverage: Coverage | None = None
        """Set by `describe`, unless TDengine cannot describe what the mapping reads."""
        self._wiring = wiring
        self._mapping = wiring.mapping
        self._families: list[str] = []

    def describe(self) -> None:
        with self.findings.testing("TMQ topic", tdengine.REMEDY):
            self.coverage = Coverage.of(self._wiring.catalog, self._mapping, self._check_topic())

    def run(self, kafka: KafkaChecks, has_redis: bool, has_registry: bool) -> None:
        """Follows `describe`, and leaves out what needs a service that has failed its own test."""
        if self.coverage is None:
            return
        findings, mapping, topic = self.findings, self._mapping, self.coverage.topic
        sites: dict[str, set[str]] = {}
        if kafka.cluster_id:
            rows = row_topics(self._wiring.settings, mapping, topic, self._families)
            for wanted in mapping_topics(self._wiring.settings, mapping, rows):
                kafka.check_topic(findings, wanted, mapping.topic.allow_compaction)
            sites = check_other_sites(findings, self._wiring, rows)
        with findings.testing("schemas", _AGAIN):
            self._check_schemas(topic, sites, alone=not (kafka.cluster_id and has_registry))
        with findings.testing("records", _AGAIN):
            self._check_record_settings(topic)
        wal: dict[int, WalRange] = {}
        protection = ProtectionChecks(self._wiring, topic)
        with findings.testing("privileges", tdengine.REMEDY):
            wal = self._check_privileges(topic, protection)
        with findings.testing("protection", tdengine.REMEDY):
            protection.report(findings)
        with findings.testing("audit", _AGAIN):
            check_audit(findings, self._wiring, topic, kafka)
        if kafka.cluster_id and has_redis:
            with findings.testing("checkpoints", _AGAIN):
                self._check_checkpoints(topic, Identity(topic.cluster, topic.database, kafka.cluster_id), wal)

    def _check_topic(self) -> Topic:
        catalog, mapping, topic = self._wiring.catalog, self._mapping, self._wiring.topic()
        if mapping.start == "history" or mapping.on_gap == "backfill":
            check_copyable(topic)
        self._families = family_names(catalog, mapping, topic)[:MAX_FAMILIES]
        source = (
            f"{topic.name} is a {_KINDS[topic.kind]} topic on"
            if mapping.tmq_topic
            else "It mirrors the database"
        )
        self.findings.add("TMQ topic", "ok", f"{source} {topic.database}, {listed(topic.vgroups)}.")
        for test, note in (
            ("columns", outdated_star(catalog, topic)),
            ("virtual tables", virtual_note(catalog, mapping, topic)),
        ):
            if note:
                self.findings.add(test, "warning", note)
        if topic.kind == "query" and "tbname" not in catalog.selected_names(topic.name):
            self.findings.add(
                "TMQ topic",
                "warning",
                "It selects no tbname, so a record does not name its table, `key: table` gives no key, and "
                "`backfill` and `verify` refuse it. Create it again with tbname in its select list.",
            )
        return topic

    def _check_schemas(self, topic: Topic, sites: dict[str, set[str]], alone: bool) -> None:
        dry_run = DryRun(self._wiring, topic, alone)
        with self.findings.testing("patterns", _AGAIN):
            for warning in survey_columns(dry_run.context, self._wiring.catalog):
                self.findings.add("patterns", "warning", warning)
        if any(found.test == "patterns" and found.result == "failed" for found in self.findings.all):
            return
        outlines = list(map(dry_run.outline, self._families))
        conflicts = []
        for outline in outlines:
            dry_run.check_accepted(outline)
            conflicts += conflicts_of(self._wiring, outline, sites.get(outline.kafka_topic, ()))
        for conflict in conflicts:
            self.findings.add("schemas", "warning", conflict)
        if not outlines:
            text = "No table is mirrored: the database is empty, or `stables` and `tables` leave all out."
            self.findings.add("schemas", "warning", text)
        elif not (alone or conflicts):
            names = ", ".join(dict.fromkeys(outline.record for outline in outlines))
            self.findings.add("schemas", "ok", f"No conflict with what is published: {names}.")

    def _check_record_settings(self, topic: Topic) -> None:
        mapping, add = self._mapping, self.findings.add
        if mapping.written_precision(topic.precision) < topic.precision:
            effect = (
                "Two rows of a table can get the same time, and `verify` cannot judge them."
                if mapping.truncate_timestamps
                else "A row that uses those digits is a bad row. To drop them, set `truncate_timestamps`."
            )
            add("timestamps", "warning", f"The database's times are finer than `timestamp_unit`. {effect}")
        if mapping.format == "connect-json" and topic.kind != "query":
            self._check_row_keys(topic)
        if mapping.has_table_topics:
            tables, most = count_tables(self._wiring.catalog, mapping, topic), mapping.max_table_topics
            text = f"{tables:,} tables each get a Kafka topic, and `max_table_topics` is {most:,}."
            if tables > most:
                add("table topics", "failed", f"{text} Raise it, or narrow `tables`.")
            else:
                add("table topics", "ok", text)

    def _check_row_keys(self, topic: Topic) -> None:
        """A sink has one list of key fields for all its topics, and passes over those that a record lacks."""
        mapping, describe = self._mapping, self._wiring.catalog.describe
        keys = {name: found.key for name in self._families if (found := describe(topic.database, name))}
        times = {
            TablePatterns.of(mapping.columns, name, [key[0].name]).label(key[0].name)
            for name, key in keys.items()
        }
        if len(times) > 1 and not mapping.timestamp_name:
            self.findings.add(
                "timestamp names",
                "warning",
                f"The tables call their timestamps {some_of(times)}. A sink that upserts by one of those "
                "names keeps one row of each other table. Set `timestamp_name`.",
            )
        if composite := [name for name, key in keys.items() if len(key) > 1]:
            self.findings.add(
                "composite keys",
                "warning",
                f"Rows of {some_of(composite)} can share a timestamp. A sink that upserts them must have the "
                "composite key among its key fields, or it keeps one of them.",
            )

    def _check_privileges(self, topic: Topic, protection: ProtectionChecks) -> dict[int, WalRange]:
        wal = protection.subscribe()
        for table in [topic.table] if topic.table else self._families[:1]:
            self._wiring.catalog.blocks(f"SELECT * FROM {identifier(topic.database, table)} LIMIT 1")
        text = "The user may subscribe and read." if wal else "The user may read. No subscription was made."
        self.findings.add("privileges", "ok", text)
        return wal.ranges if wal else {}

    def _check_checkpoints(self, topic: Topic, identity: Identity, wal: dict[int, WalRange]) -> None:
        wiring, mapping, before = self._wiring, self._mapping, len(self.findings.all)
        positions = read_stored_positions(wiring.services.checkpoints, wiring.offsets, mapping.name)
        with naming(mapping.name):
            check_belongs(positions.latest, identity, topic)
            for vgroup in topic.vgroups:
                positions.check_agree(vgroup)
        if (new := set(topic.vgroups) - positions.vgroups) and mapping.start == "none":
            raise StopError(
                f"There is none for {listed(new)}, and `start` is none. Choose a position with "
                f"`tmq-bridge offsets set {mapping.name} earliest`, or `latest`, or take one over with "
                f"`tmq-bridge offsets import {mapping.name} --from-group GROUP`."
            )
        for vgroup, stored in positions.latest.items():
            self._check_position(vgroup, stored.checkpoint, wal.get(vgroup))
        if paused := [v for v, stored in positions.latest.items() if stored.checkpoint.state == "paused"]:
            text = f"{listed(paused).capitalize()}: {troubles.paused(mapping.name).reason}"
            self.findings.add("checkpoints", "warning", text)
        if len(self.findings.all) == before:
            self.findings.add("checkpoints", "ok", self._start_note(topic, bool(positions.vgroups)))
        holes = {vgroup: stored.checkpoint.holes for vgroup, stored in positions.latest.items()}
        if lacks := troubles.of_holes(mapping.name, wiring.settings.dead_letter_topic(mapping), holes):
            self.findings.add("holes", "warning", " ".join(trouble.reason for trouble in lacks))

    def _start_note(self, topic: Topic, has_started: bool) -> str:
        mapping = self._mapping
        if has_started and mapping.start == "history" and "start" in mapping.model_fields_set:
            remove = f"`tmq-bridge remove {mapping.name}`"
            return f"They fit this database. So `start: history` no longer applies, until {remove}."
        if has_started:
            return "They fit this database."
        note = f"There are none yet, so `start: {mapping.start}` applies."
        if mapping.start == "history":
            note += f" {history_note(self._wiring.catalog, mapping, topic)}"
        return note

    def _check_position(self, vgroup: int, checkpoint: Checkpoint, wal: WalRange | None) -> None:
        add, mapping = self.findings.add, self._mapping
        if wal and checkpoint.offset < wal.begin:
            gap = f"The WAL of vgroup {vgroup} from {checkpoint.offset} to {wal.begin} has expired unread."
            if mapping.on_gap == "stop":
                add("checkpoints", "failed", f"{gap} Set `on_gap: backfill` to copy the stored rows instead.")
            else:
                add("checkpoints", "warning", f"{gap} The bridge will {mapping.on_gap} it.")
        elif checkpoint.state == "stopped":
            stop = troubles.stopped(mapping.name, checkpoint.reason or "")
            add("checkpoints", "failed", f"Vgroup {vgroup} has stopped. {stop.reason}")
