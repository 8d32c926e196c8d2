"""Format 3 has holes. The file in `3/` never changes, and every later release reads it."""

import json
from pathlib import Path

from bridge.kafka.deletions import Deletions
from bridge.mirror.checkpoint import Checkpoint, Identity, JournalPlace
from bridge.mirror.holes import NO_JOURNAL, Hole
from bridge.mirror.table_filter import TableFilter
from bridge.output.table_lists import Listed
from bridge.repair.cursor import Cursor, Rest

CURSOR = '{"format":1,"stable":"meters","table":"d7","rest":{"first":1,"next":5,"last":9,"key":"6b"}}'
ROWS = '{"format":1,"stable":null,"table":"","rest":null,"rows":[["meters","d1","missing",[5,2],[]]]}'
BEFORE = TableFilter(("d*",), ("d1",), ("meters",), ("old_*",), "create topic t as stable meters where g = 1")
CHECKPOINT = Checkpoint(
    identity=Identity("8159245592763326365", "power", "q1Sh-9_ISia_zwGINzRvyQ"),
    offset=2**33 + 1,
    founders=(2, 3),
    sequence=41,
    state="stopped",
    reason="A row of table '温' cannot be mirrored",
    written_after=1_700_000_000.25,
    command="backfill:3f2a",
    cut="1b5cab22fc87eba70ae080ed",
    holes=(
        Hole("history", (), None, None, (), 0, 1, 0, 500.0, CURSOR, 1200, 0.5, BEFORE),
        Hole("backfill", ("d*",), 0, 10, (("site", "a=b"),), sequence=41),
        Hole("filter", sequence=30, journal_from=70, outside=BEFORE),
        Hole("delete", ("meters",), -5, 2**62, sequence=31, journal_from=72),
        Hole("verify", (), 5, 8, lacking=2, sequence=32, journal_from=74, cursor=ROWS),
        Hole("gap", from_time=1_600_000_000_000, sequence=33, journal_from=0),
        Hole("bad_row", ("d2",), 7, 8, lacking=1, sequence=34, journal_from=NO_JOURNAL),
        Hole("bad_name", ("d\ufffd",), sequence=35, journal_from=80),
        Hole("tags", ("d3", "d4"), sequence=36, journal_from=0),
        Hole("audit", ("d5",), lacking=3, sequence=37, journal_from=0),
        Hole("unverified", sequence=38, journal_from=86),
    ),
    table_filter=TableFilter(not_tables=("d1",), topic_sql="create topic t as stable meters"),
    journal=JournalPlace("tmq-bridge.plant-a.audit.meters", "Qm9x1pV0T3mJ2cW8r5uYzA", 2),
)


def stored():
    records = json.loads((Path(__file__).parent / "3" / "checkpoints.json").read_text())
    return {key.encode(): value.encode() for key, value in records.items()}


def test_a_checkpoint_with_a_hole_of_each_cause():
    checkpoint = Checkpoint.loads(stored()[b"meters/2"], "a test")

    assert checkpoint == CHECKPOINT
    assert Cursor.loads(checkpoint.holes[0].cursor) == Cursor("meters", "d7", Rest(1, 5, 9, "6b"))


def test_the_id_of_a_topic_of_rows():
    assert Deletions(None, "meters", stored).recorded() == {"plant-a.meters": "c3VwZXJ0YWJsZS1pZC0wMQ"}


def test_a_changelogs_list_of_tables():
    stored = (
        b'{"format":1,"family":"meters","cluster":"8159245592763326365","database":"power",'
        b'"topic_kind":"database","precision":0,"hour":472222}'
    )
    listed = Listed("meters", "8159245592763326365", "power", "database", 0, 472_222)
    assert (Listed.loads(stored, "t"), listed.dumps()) == (listed, stored)
