"""What a valid configuration and this installation show, with no service."""

from itertools import combinations

from bridge.config.mapping import MappingSettings
from bridge.config.settings import Settings
from bridge.config.variables import variable_warnings
from bridge.kafka.slow_path import slow_path_warning
from bridge.operations.checks.findings import Finding, Findings


def check_settings(settings: Settings) -> list[Finding]:
    findings, mappings = Findings("configuration"), settings.mappings
    names = ", ".join(mapping.name for mapping in mappings)
    if mappings:
        findings.add("valid", "ok", f"The site {settings.name} mirrors {names}.")
    else:
        findings.add("valid", "warning", "It has no mapping. Add one under `mappings`.")
    if settings.schema_registry is None and any(mapping.format == "avro" for mapping in mappings):
        findings.add(
            "format",
            "warning",
            "SQL engines such as Flink and ksqlDB cannot read Avro without a schema registry. "
            "For them, set `schema_registry.url`, or a mapping's `format: json`.",
        )
    for text in variable_warnings(settings):
        findings.add("variables", "warning", text)
    if warning := slow_path_warning():
        findings.add("speed", "warning", warning)
    for one, other in combinations(mappings, 2):
        if _route(one) == _route(other):
            findings.add(
                "routes",
                "warning",
                f"{one.name} and {other.name} send the same rows to the same Kafka topic, so each comes "
                "twice. Give one of them another `kafka_topic`.",
            )
    return findings.all


def _route(mapping: MappingSettings) -> object:
    return mapping.database, mapping.tmq_topic, mapping.kafka_topic, mapping.tables, mapping.stables
