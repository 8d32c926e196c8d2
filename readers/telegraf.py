"""Telegraf's Kafka input, with line protocol and with JSON."""

import base64
import json
import shutil
from pathlib import Path

from bridge.devstack.cache import cached
from bridge.devstack.process import Process, program, run
from chaos.rig import say
from readers import rows
from readers.compare import as_doubles, exact_json, judge, seen_in_milliseconds
from readers.plant import ABORTED, Plant, topic

_VERSION = "1.32.3"
_PLUGINS = "custom,inputs.kafka_consumer,outputs.file,parsers.influx,parsers.json,serializers.json"
_MAPPINGS: dict[str, dict[str, object]] = {
    "line": {"format": "line"},
    "json": {"format": "json", "json_numbers": True},
}
_STRINGS = ["flag", "seen", "note", "label", "frame", "place"]
_PARSERS = {
    "line": 'data_format = "influx"',
    "json": f"""data_format = "json"
json_time_key = "ts"
json_time_format = "2006-01-02T15:04:05Z07:00"
tag_keys = {json.dumps(["tbname", *rows.TAGS])}
json_string_fields = {json.dumps(_STRINGS)}""",
}
_CONFIG = """
[agent]
omit_hostname = true
flush_interval = "1s"
precision = "1ns"

[[inputs.kafka_consumer]]
brokers = ["{brokers}"]
topics = ["{topic}"]
consumer_group = "{topic}"
kafka_version = "3.0.0"
offset = "oldest"
{parser}

[[outputs.file]]
files = ["{output}"]
data_format = "json"
json_timestamp_units = "1ms"
"""


def trial(plant: Plant) -> bool:
    telegraf = shutil.which("telegraf") or cached(f"telegraf-{_VERSION}", _build) / "telegraf"
    say(f"Telegraf is {telegraf}")
    with plant.mirrored(_MAPPINGS) as database:
        line, as_json = (_read(plant, telegraf, topic(database, name), name) for name in _MAPPINGS)
    # Telegraf cannot ask for committed records only.
    written = [*rows.ROWS, ABORTED]
    line = seen_in_milliseconds(line)
    for row in as_json:
        row |= {name: base64.b64decode(row[name]) for name in ("frame", "place") if name in row}
    numbers = [name for name in rows.TYPES if "INT" in rows.kind(name)]
    decimals = ["narrow", "wide"]
    return all(
        [
            judge("Telegraf, line", as_doubles(written, decimals), as_doubles(line, decimals)),
            judge(
                "Telegraf, json",
                as_doubles(written, numbers + decimals),
                as_doubles(as_json, numbers + decimals),
            ),
        ]
    )


def _read(plant: Plant, telegraf: str | Path, name: str, mapping: str) -> list[rows.Row]:
    folder = plant.folder("telegraf")
    output, config = folder / "metrics.json", folder / "telegraf.conf"
    output.touch()
    config.write_text(
        _CONFIG.format(brokers=plant.brokers, topic=name, parser=_PARSERS[mapping], output=output)
    )
    with Process([telegraf, "--config", config], folder / "telegraf.log") as process:
        # Only the last row has the added column.
        process.wait_until(lambda: b'"extra"' in (text := output.read_bytes()) and text.endswith(b"\n"))
    metrics = map(exact_json, output.read_bytes().splitlines())
    return [
        {"ts": metric["timestamp"]}
        | metric["tags"]
        | {field.removesuffix("_tag"): value for field, value in metric["fields"].items()}
        for metric in metrics
    ]


def _build(work: Path) -> None:
    """With the few plug-ins that are used, since all of them take long to compile."""
    package = f"github.com/influxdata/telegraf/cmd/telegraf@v{_VERSION}"
    settings = ["CGO_ENABLED=0", f"GOBIN={work / 'output'}"]
    run(["env", *settings, program("go"), "install", "-tags", _PLUGINS, package], work / "log")
