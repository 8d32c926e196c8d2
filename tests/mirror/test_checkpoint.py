import json
from dataclasses import fields

import pytest

from bridge.errors import StopError
from bridge.mirror.checkpoint import FORMAT, Checkpoint, Identity, JournalPlace
from bridge.mirror.holes import Hole
from bridge.mirror.table_filter import TableFilter

FILTER = TableFilter(("d*",), ("d1", "d2"), ("m",), ("n",), "create topic t as stable m where g = 1")
CHECKPOINT = Checkpoint(
    Identity("1", "db", "k"),
    2**40,
    (2, 3),
    7,
    "stopped",
    "why",
    1.5,
    "x",
    "cut",
    (
        Hole(
            "backfill",
            ("d*",),
            1,
            2,
            (("site", "a=b"),),
            3,
            4,
            5,
            6.5,
            "c",
            7,
            0.5,
            FILTER,
            TableFilter(),
            ("m",),
            "copy.{stable}",
            "all",
        ),
        Hole("tags"),
    ),
    FILTER,
    JournalPlace("journal", "id", 3),
)


def changed(**changes):
    return json.dumps(json.loads(CHECKPOINT.dumps()) | changes).encode()


def test_every_field_survives_storage():
    for whole in CHECKPOINT, CHECKPOINT.holes[0]:
        assert all(getattr(whole, field.name) != field.default for field in fields(whole))
    assert Checkpoint.loads(CHECKPOINT.dumps(), "here") == CHECKPOINT


def test_a_newer_format_is_refused():
    with pytest.raises(StopError, match="Run the release that wrote it"):
        Checkpoint.loads(changed(format=FORMAT + 1), "here")


@pytest.mark.parametrize("data", [b"", b"\xff", b"7", b"[]", b"{}", changed(offset="7"), changed(identity=1)])
def test_anything_else_is_refused_with_its_place(data):
    with pytest.raises(StopError, match="in the topic t cannot be read"):
        Checkpoint.loads(data, "the topic t")
