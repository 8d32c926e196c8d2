"""`tmq-bridge preview`."""

import json
from contextlib import closing
from dataclasses import asdict
from typing import Annotated, Any

import typer

from bridge.cli.common import DEFAULT_CONFIG, ConfigPath, JsonFlag, MappingName, find_mapping, print_json
from bridge.cli.opening import open_services
from bridge.cli.output import console, say, table


def preview(
    mapping: MappingName = None,
    config: ConfigPath = DEFAULT_CONFIG,
    rows: Annotated[int, typer.Option("--rows", "-n", min=0, help="How many records.", metavar="N")] = 5,
    as_json: JsonFlag = False,
) -> None:
    """Show a mapping's schemas and first records. Nothing is written to Kafka or Redis."""
    from bridge.operations.preview.records import preview as preview_mapping
    from bridge.service.wiring import Wiring

    services = open_services(config)
    chosen = find_mapping(services.settings, mapping)
    with closing(Wiring(services, chosen)) as wiring:
        shown = preview_mapping(wiring, rows)
    if as_json:
        print_json(asdict(shown))
        return
    for outline in shown.schemas:
        if outline.schema is None:
            say(f"{outline.record} in {outline.kafka_topic}, as {chosen.format}", "bold")
            continue
        age = "published" if outline.published else "new"
        say(f"{outline.record} in {outline.kafka_topic} ({age}), as {chosen.format}", "bold")
        console().print(table(("Field", "Type", "From"), map(_field, outline.schema["fields"])), "")
    for record in shown.records:
        headers = "".join(f"  {name}={value}" for name, value in record.headers.items())
        say(f"{record.topic}  key={json.dumps(record.key, ensure_ascii=False)}{headers}", "dim")
        say(record.value if isinstance(record.value, str) else json.dumps(record.value, ensure_ascii=False))
    for note in shown.notes:
        say(note, "yellow")


def _field(field: dict[str, Any]) -> tuple[str, str, str]:
    origin = (field.get(f"tdengine.{key}") for key in ("kind", "type"))
    return field["name"], _type(field["type"]), " ".join(filter(None, origin))


def _type(avro: Any) -> str:
    if isinstance(avro, list):
        return " or ".join(map(_type, reversed(avro)))
    if not isinstance(avro, dict):
        return str(avro)
    digits = f"({avro['precision']}, {avro.get('scale', 0)})" if "precision" in avro else ""
    return f"{avro.get('logicalType', avro['type'])}{digits}"
