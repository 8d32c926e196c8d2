"""Compares the mappings that read one database."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import combinations

from bridge.operations.checks.findings import Findings
from bridge.operations.coverage import Coverage
from bridge.operations.wording import some_of
from bridge.records.names import kafka_topic


def check_overlaps(findings: Findings, site: str, coverages: Iterable[Coverage]) -> None:
    by_database: dict[str, list[Coverage]] = defaultdict(list)
    for coverage in coverages:
        by_database[coverage.topic.database].append(coverage)
    for database, readers in by_database.items():
        if len(readers) > 1:
            findings.add(
                "shared database",
                "warning",
                f"{', '.join(reader.mapping.name for reader in readers)} each read the whole WAL of "
                f"{database}. Unless they need different settings, one mapping with `database` is cheaper.",
            )
        for one, other in combinations(readers, 2):
            if shared := one.shared_with(other):
                findings.add("same rows", "warning", _twice(site, one, other, shared))


def _twice(site: str, one: Coverage, other: Coverage, shared: set[str]) -> str:
    def destinations(family: str) -> set[str]:
        return {kafka_topic(site, each.mapping, each.topic, family, "TABLE") for each in (one, other)}

    mixed = {name for family in shared if len(found := destinations(family)) == 1 for name in found}
    effect = f"so they come twice in {some_of(mixed)}" if mixed else "each to a Kafka topic of its own"
    return (
        f"{one.mapping.name} and {other.mapping.name} both send rows of {some_of(shared)}, {effect}. "
        "If that is not meant, remove one mapping, or leave those out of it with `stables.exclude`."
    )
