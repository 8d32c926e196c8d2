"""Format 2 adds the incomplete tables. The files in `2/` never change, and every later release reads them."""

import json
from pathlib import Path

from bridge.mirror.checkpoint import Checkpoint, Identity
from bridge.mirror.holes import Hole, after_copy

CHECKPOINT = Checkpoint(
    identity=Identity("8159245592763326365", "power", "q1Sh-9_ISia_zwGINzRvyQ"),
    offset=2**33 + 1,
    founders=(2, 3),
    sequence=41,
    written_after=1_700_000_000.25,
    holes=(
        Hole("backfill", ("d7",), sequence=41, rows_per_s=500.0),
        Hole("tags", ("d7",), sequence=0),
        Hole("tags", sequence=41),
    ),
)


def stored(number):
    return json.loads((Path(__file__).parent / str(number) / "checkpoints.json").read_text())[
        "meters/2"
    ].encode()


def test_a_checkpoint_that_names_incomplete_tables():
    assert Checkpoint.loads(stored(2), "a test") == CHECKPOINT
    assert Checkpoint.loads(CHECKPOINT.dumps(), "a test") == CHECKPOINT


def holes_of(backfill, incomplete):
    fields = json.loads(stored(2))
    fields |= {"backfill": fields["backfill"] | backfill, "incomplete": incomplete}
    return Checkpoint.loads(json.dumps(fields).encode(), "a test").holes


def test_its_copy_still_closes_just_the_tables_that_it_was_to_repair():
    copy, *others = holes_of({"tables": []}, ["d7", "d8"])

    assert after_copy(tuple(others), copy) == (Hole("tags", ("d8",), sequence=41),)


def test_a_repair_by_verify_goes_on_with_its_list_of_rows():
    cursor = '{"format":1,"stable":null,"table":"","rest":null,"rows":[["m","d1","missing",[5,2],[]]]}'

    (hole,) = holes_of({"tables": ["."], "cursor": cursor, "repairs": []}, [])

    assert (hole.cause, hole.tables, hole.cursor) == ("verify", (), cursor)


def test_a_copy_by_tag():
    assert holes_of({"tags": [["site", "a=b"]]}, [])[0].tags == (("site", "a=b"),)
