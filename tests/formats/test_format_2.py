"""Format 2 adds the incomplete tables. The files in `2/` never change, and every later release reads them."""

import json
from dataclasses import replace
from pathlib import Path

from bridge.mirror.checkpoint import Backfill, Checkpoint, Identity

CHECKPOINT = Checkpoint(
    identity=Identity("8159245592763326365", "power", "q1Sh-9_ISia_zwGINzRvyQ"),
    offset=2**33 + 1,
    founders=(2, 3),
    sequence=41,
    written_after=1_700_000_000.25,
    backfill=Backfill(tables=("d7",), rows_per_s=500.0, repairs=("d7",)),
    incomplete=("d7", "北京 1", "*"),
)


def stored(number):
    return json.loads((Path(__file__).parent / str(number) / "checkpoints.json").read_text())[
        "meters/2"
    ].encode()


def test_a_checkpoint_that_names_incomplete_tables():
    assert Checkpoint.loads(stored(2), "a test") == CHECKPOINT
    assert CHECKPOINT.dumps() == stored(2)


def test_any_other_is_still_written_as_the_first_release_wrote_it():
    first = Checkpoint.loads(stored(1), "a test")
    assert first.dumps() == stored(1)
    assert json.loads(replace(first, incomplete=("d7",)).dumps())["format"] == 2
