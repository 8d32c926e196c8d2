"""Tests what a mapping shares with other sites that write to the same Kafka topics."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from bridge.config.mapping import MappingSettings
from bridge.errors import BridgeError
from bridge.kafka.other_sites import recent_sites
from bridge.kafka.schemas_topic import SchemasTopic
from bridge.kafka.state_topic import StateTopic
from bridge.operations.checks.findings import Findings
from bridge.operations.preview.dry_run import Outline
from bridge.operations.wording import some_of
from bridge.records.fields import Field, fields_of
from bridge.records.namesakes import type_conflicts
from bridge.service.wiring import Wiring


def check_other_sites(findings: Findings, wiring: Wiring, topics: list[str]) -> dict[str, set[str]]:
    """Gives the other sites of each shared topic."""
    settings, found = wiring.settings, {}
    # The test of each topic has already reported what keeps it from being described.
    with suppress(BridgeError):
        found = recent_sites(wiring.services.cluster, settings, topics)
    shared = {topic: others for topic in found if (others := found[topic] - {settings.name})}
    if shared and not _key_has_constant(wiring.mapping):
        findings.add(
            "other sites",
            "warning",
            f"The site {some_of(set().union(*shared.values()))} also writes to {some_of(shared)}, "
            "where tables of one name would share a key. Put {name} in `kafka_topic`. If the topic "
            "is meant to be shared, add the site to `fields` and to `key`.",
        )
    return shared


def conflicts_of(wiring: Wiring, outline: Outline, sites: Collection[str]) -> list[str]:
    """Warnings of the columns that have several types in the outline's Kafka topic."""
    if outline.schema is None:
        return []
    fields = list(fields_of(outline.schema))
    for site in sorted(sites):
        # Without a registry each site has its own schemas, which this user may not be allowed to read.
        with suppress(BridgeError):
            fields += _published_by(wiring, site, outline)
    return type_conflicts(outline.kafka_topic, outline.record, fields)


def _published_by(wiring: Wiring, site: str, outline: Outline) -> Sequence[Field]:
    topic = StateTopic(wiring.services.cluster, wiring.settings, f"tmq-bridge.{site}.schemas")
    versions = SchemasTopic(topic, read_only=True).history(outline.kafka_topic, outline.record)
    return fields_of(versions[-1].schema) if versions else ()


def _key_has_constant(mapping: MappingSettings) -> bool:
    return isinstance(mapping.key, tuple) and not mapping.fields.keys().isdisjoint(mapping.key)
