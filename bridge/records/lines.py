"""Lays out a row as line protocol: `measurement,tag=value field=value time`."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from bridge.blocks.columns import Type
from bridge.errors import StopError
from bridge.records.families import Family
from bridge.records.slots import Slot
from bridge.records.steps import Origin, Program, Spelling, Step, program_of

# The same rule as `fits_a_tag` in line.pxi, which judges the values of rows.
_UNFIT = re.compile(r'\A\Z|[\x00-\x1f]|\\(\Z|[\\,= "])')
# A line needs a field, and a row of NULLs is ordinary: Prometheus marks a stale series with one.
_ALL_NULL = b" tmq_all_null=true"
_MAY_BE_UNFIT = (Type.VARCHAR, Type.NCHAR, Type.JSON, Type.VARBINARY, Type.GEOMETRY)


@dataclass(frozen=True, slots=True)
class _Dialect:
    tag: Spelling
    unfit_tag: Spelling
    field: Spelling


_INFLUX = _Dialect(Spelling.INFLUX_TAG, Spelling.INFLUX_UNFIT_TAG, Spelling.INFLUX_FIELD)
_TDENGINE = _Dialect(Spelling.TDENGINE_TAG, Spelling.TDENGINE_UNFIT_TAG, Spelling.TDENGINE_FIELD)


def influx_line(measurement: str, family: Family, slots: Sequence[Slot]) -> Program:
    """A point replaces any other with the same tags and time, so all that tells two rows apart is a tag."""
    composite_key = {column.name for column in family.description.key[1:]}
    tags = [
        slot
        for slot in slots
        if slot.kind in ("table", "tag", "constant") or (slot.kind == "column" and slot.name in composite_key)
    ]
    # InfluxDB takes sorted tags faster.
    return _line(_INFLUX, measurement, sorted(tags, key=lambda slot: slot.label.encode()), slots)


def tdengine_line(measurement: str, slots: Sequence[Slot]) -> Program:
    """As TDengine's Kafka connector writes a row, with the escaping that it lacks."""
    tags = [slot for kind in ("tag", "constant") for slot in slots if slot.kind == kind]
    return _line(_TDENGINE, measurement, tags, slots)


def _line(dialect: _Dialect, measurement: str, tags: list[Slot], slots: Sequence[Slot]) -> Program:
    time = next((slot.value for slot in slots if slot.primary), None)
    if not isinstance(time, Step):
        raise StopError(
            "Line protocol needs the primary timestamp, which the topic does not select under its own name. "
            "Select it, or choose another `format`."
        )
    tagged = set(map(id, tags))
    columns = [
        slot for slot in slots if slot.kind == "column" and not slot.primary and id(slot) not in tagged
    ]
    fields = [
        (slot.label, slot.value.spelled(dialect.field)) for slot in columns if isinstance(slot.value, Step)
    ]
    fields += [
        (f"{slot.label}_tag", slot.value.spelled(dialect.unfit_tag))
        for slot in tags
        if isinstance(slot.value, Step) and slot.value.type in _MAY_BE_UNFIT
    ]
    _check_distinct(measurement, [slot.label for slot in tags if slot.value is not None])
    _check_distinct(measurement, [name for name, _ in fields])
    return program_of(
        [
            _measurement(measurement),
            *_tags(dialect, tags),
            Step(Origin.FIELDS_BEGIN),
            *(replace(step, literal=_named(name)) for name, step in fields),
            Step(Origin.FIELDS_END, literal=_ALL_NULL),
            b" ",
            time.counted().spelled(Spelling.JSON_NUMBERS),
        ]
    )


def _tags(dialect: _Dialect, tags: list[Slot]) -> Iterator[Step | bytes]:
    for slot in tags:
        if isinstance(slot.value, Step):
            yield replace(slot.value, literal=_named(slot.label), spelling=dialect.tag)
        elif slot.value is not None:
            yield _named(slot.label) + _escaped(slot.value, ",= ", "Change it in `fields`")


def _measurement(name: str) -> bytes:
    remedy = "Leave it out with `stables.exclude`, or choose another `format`"
    if name.startswith("#"):
        raise StopError(f"In line protocol, a line that starts with {name!r} is a comment. {remedy}.")
    return _escaped(name, ", ", remedy)


def _named(name: str) -> bytes:
    return b"," + _escaped(name, ",= ", "Give it another name with `columns.rename`") + b"="


def _escaped(text: str, special: str, remedy: str) -> bytes:
    if _UNFIT.search(text):
        raise StopError(
            f"Line protocol cannot carry {text!r}: it is empty, or has a control character or a backslash "
            f"that parsers read differently. {remedy}."
        )
    return re.sub(f"[{special}]", r"\\\g<0>", text).encode()


def _check_distinct(measurement: str, names: list[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise StopError(
                f"A line of {measurement!r} could have {name!r} twice. "
                "Give the column or tag another name with `columns.rename`."
            )
