"""Tests the names of all Kafka topics that the mappings need, against each other and those that exist."""

from collections import defaultdict
from collections.abc import Sequence

from bridge.config.settings import Settings
from bridge.kafka.table_topics import FEWER_TOPICS, fitting_topics
from bridge.operations.checks.findings import Findings
from bridge.operations.checks.requirements import audit_topics, mapping_topics, row_topics, state_topics
from bridge.operations.coverage import Coverage
from bridge.operations.wording import some_of


def check_topic_names(
    findings: Findings, settings: Settings, coverages: Sequence[Coverage], existing: set[str]
) -> None:
    wanted = {topic.name for topic in state_topics(settings)}
    for coverage in coverages:
        mapping, topic = coverage.mapping, coverage.topic
        families = [topic.name] if topic.kind == "query" else sorted(coverage.sources)
        rows = row_topics(settings, mapping, topic, families)
        _check_count(findings, settings, coverage, set(rows), existing)
        needed = mapping_topics(settings, mapping, rows) + audit_topics(settings, mapping, topic)
        wanted.update(each.name for each in needed)
    _check_collisions(findings, wanted, existing)


def _check_count(
    findings: Findings, settings: Settings, coverage: Coverage, rows: set[str], existing: set[str]
) -> None:
    if len(rows) < 2:
        return
    mapping = coverage.mapping
    count = len(rows | fitting_topics(settings.name, mapping, existing))
    text = (
        f"{mapping.name} gives {len(rows):,} supertables and normal tables a Kafka topic each. That makes "
        f"{count:,} that fit its template, and `max_table_topics` is {mapping.max_table_topics:,}."
    )
    if rows - existing and count > mapping.max_table_topics:
        findings.add(f"topics of {mapping.name}", "failed", f"{text} {FEWER_TOPICS}")
    else:
        findings.add(f"topics of {mapping.name}", "ok", text)


def _check_collisions(findings: Findings, wanted: set[str], existing: set[str]) -> None:
    """Kafka takes '.' and '_' for the same in a topic's name, and refuses to create the second of two."""
    alike = defaultdict(set)
    for name in wanted | existing:
        alike[name.replace(".", "_")].add(name)
    clashes = {" and ".join(sorted(names)) for names in alike.values() if len(names) > 1 and names - existing}
    if clashes:
        findings.add(
            "topic names",
            "failed",
            f"Kafka cannot have both {some_of(clashes)}, which differ only in '.' and '_'. "
            'Give one mapping another `kafka_topic`, such as "{topic}-{stable}".',
        )
