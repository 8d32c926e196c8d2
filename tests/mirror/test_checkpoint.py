import json
from dataclasses import replace

import pytest

from bridge.errors import StopError
from bridge.mirror.checkpoint import FORMAT, Backfill, Checkpoint, Identity

CHECKPOINT = Checkpoint(
    Identity("1", "db", "k"),
    2**40,
    (2, 3),
    7,
    "stopped",
    "why",
    1.5,
    Backfill(1, 2, ("d*",), 3, "c", 4, 0.5),
    "x",
)


def changed(**fields):
    return json.dumps(json.loads(CHECKPOINT.dumps()) | fields).encode()


def test_every_field_survives_storage():
    assert Checkpoint.loads(CHECKPOINT.dumps(), "here") == CHECKPOINT


def test_a_copy_by_tag_has_a_format_at_which_the_first_release_stops():
    by_tag = replace(CHECKPOINT, backfill=Backfill(tags=(("site", "a=b"),)))

    assert [json.loads(each.dumps())["format"] for each in (CHECKPOINT, by_tag)] == [1, 2]
    assert Checkpoint.loads(by_tag.dumps(), "here") == by_tag


def test_a_newer_format_is_refused():
    with pytest.raises(StopError, match="Run the release that wrote it"):
        Checkpoint.loads(changed(format=FORMAT + 1), "here")


@pytest.mark.parametrize("data", [b"", b"\xff", b"7", b"[]", b"{}", changed(offset="7"), changed(identity=1)])
def test_anything_else_is_refused_with_its_place(data):
    with pytest.raises(StopError, match="in the topic t cannot be read"):
        Checkpoint.loads(data, "the topic t")
