"""The records of TDengine's connector beside the bridge's, for the same rows."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from chaos.rig import say
from readers import connect, rows
from readers.compare import exact_json, report
from readers.plant import Plant, topic
from readers.source_connector import configured, source_topic


@dataclass(frozen=True)
class _Variant:
    out_format: str
    connector: dict[str, str]
    mapping: dict[str, object]
    different: set[str]
    """The cases that docs/formats.md lists. Every other record must be the same."""


# The database is in microseconds, which the connector cuts unless it is told not to.
_CUT: dict[str, object] = {"timestamp_unit": "ms", "truncate_timestamps": True}
_NULL_CASES = {"NULL columns", "NULL tags"}
_ESCAPE_CASES = {"quotes", "backslashes", "spaces in tags", "empty tag, and one with a newline"}
_CONVERTER = {
    "value.converter": "org.apache.kafka.connect.json.JsonConverter",
    "value.converter.schemas.enable": "false",
}
_VARIANTS = {
    "line": _Variant("line", {}, _CUT, _NULL_CASES | _ESCAPE_CASES),
    "json": _Variant("json", {"data.precision": "us"}, {}, _NULL_CASES),
    "json-converter": _Variant("json", _CONVERTER, _CUT, set()),
}
_COLUMNS = {
    name: rows.COLUMNS[name]
    for name in ("ts", "flag", "i8", "i16", "i32", "i64", "f32", "f64", "seen", "note", "label")
}
_PLAIN, _LOWEST, _HIGHEST, _QUOTES, _BACKSLASHES, _NEWLINES, _NULLS, _SPACED, _ODD, _UNTAGGED = rows.EARLY
_CASES = {
    "plain": _PLAIN,
    "whole floats": _PLAIN | {"f32": 1.0, "f64": -20.0},
    "large and small floats": _PLAIN | {"f32": 1e7, "f64": 1.5e-4},
    "lowest": _LOWEST,
    "highest": _HIGHEST,
    "quotes": _QUOTES,
    "backslashes": _BACKSLASHES,
    "newlines": _NEWLINES,
    "NULL columns": _NULLS | {"seen": rows.START},
    "spaces in tags": _SPACED | {"ratio": 0.5},
    "empty tag, and one with a newline": _ODD,
    "NULL tags": _UNTAGGED,
}
# A supertable each, since the connector stops at it: the column, the tag, and their values.
_RARE = {
    "unsigneds": ("BIGINT UNSIGNED", "INT", "5", "1"),
    "decimals": ("DECIMAL(10,2)", "INT", "1.50", "1"),
    "binaries": ("VARBINARY(9)", "INT", "'\\x00ff'", "1"),
    "places": ("GEOMETRY(40)", "INT", "'POINT(1 2)'", "1"),
    "documents": ("INT", "JSON", "1", """'{"a":1}'"""),
    "null_times": ("TIMESTAMP", "INT", "NULL", "1"),
}
_COUNTS = {"scada": len(_CASES)} | dict.fromkeys(_RARE, 1)
_Records = dict[str, list[bytes]]
"""By supertable."""


def trial(plant: Plant, plugin: Path) -> bool:
    mappings = {name: {"format": f"tdengine-{v.out_format}"} | v.mapping for name, v in _VARIANTS.items()}
    with plant.database("us") as database:
        _fill(plant, database)
        with plant.bridge(database, mappings) as bridge:
            ours = {
                name: {s: plant.await_values(topic(database, name, s), count) for s, count in _COUNTS.items()}
                for name in _VARIANTS
            }
            bridge.terminate()
        # One at a time, since TDengine allows only 20 TMQ topics by default.
        verdicts = [_judge(name, _theirs(plant, plugin, database, name), ours[name]) for name in _VARIANTS]
    return all(verdicts)


def _fill(plant: Plant, database: str) -> None:
    statements = [rows.create("scada", _COLUMNS)]
    for step, row in enumerate(_CASES.values()):
        statements.append(rows.insert("scada", row | {"ts": rows.START + step}, _COLUMNS, micros=789))
    for name, (column, tag, value, tag_value) in _RARE.items():
        statements += [
            f"CREATE STABLE {name} (ts TIMESTAMP, n INT, v {column}) TAGS (t {tag})",
            f"INSERT INTO {name}_1 USING {name} TAGS ({tag_value}) VALUES ({rows.START}000, 1, {value})",
        ]
    plant.execute(database, *statements)


def _theirs(plant: Plant, plugin: Path, database: str, name: str) -> _Records:
    keys = _VARIANTS[name].connector | {"out.format": _VARIANTS[name].out_format}

    def records() -> _Records:
        return {stable: plant.values(source_topic(database, name, stable)) for stable in _COUNTS}

    with (
        configured(plant.url, plant.folder("source"), database, name, list(_COUNTS), keys) as source,
        connect.Worker(plant.folder("connector"), plant.brokers, [plugin], [source]) as worker,
    ):

        def settled() -> bool:
            time.sleep(2)
            complete = sum(len(values) >= _COUNTS[stable] for stable, values in records().items())
            return complete + len(worker.failures(name)) >= len(_COUNTS)

        worker.wait_until(settled, 300)
        say("\n    ".join([f"{name}: the connector's errors", *worker.failures(name)]))
        worker.stop()
    return records()


def _judge(name: str, theirs: _Records, ours: _Records) -> bool:
    variant = _VARIANTS[name]
    if len(theirs["scada"]) != len(_CASES):
        return report(name, [f"The connector sent {len(theirs['scada'])} of {len(_CASES)} rows"])
    # Lines are compared byte for byte. JSON is parsed, since its members have no order.
    parse: Callable[[bytes], object] = exact_json if variant.out_format == "json" else bytes
    different = set()
    for case, their, our in zip(_CASES, theirs["scada"], ours["scada"], strict=True):
        if parse(their) != parse(our):
            different.add(case)
            say(f"{name}, {case}\n    connector: {their.decode()!r}\n    bridge:    {our.decode()!r}")
    carried = {stable for stable in _RARE if theirs[stable]}
    summary = f"{len(_CASES) - len(different)} rows the same, {len(different)} different"
    return report(
        f"Connector, {name}: {summary}, {len(_RARE) - len(carried)} that only the bridge sends",
        [f"{case}: not as documented" for case in (different ^ variant.different) | carried],
    )
