"""What is left out stays so under any name, whether the reader keeps up or is behind."""

import json
from dataclasses import replace
from itertools import count

import pytest

from bridge.columns import lineage
from bridge.columns.choice import Choice
from bridge.columns.lineage import Declared
from bridge.config.mapping import Columns
from bridge.errors import StopError
from tests.records.support import DEAD_LETTERS, T0, Mirror, insert, meters

TURBINES = (
    "CREATE STABLE m (ts TIMESTAMP, v INT, operator VARCHAR(16)) TAGS (farm VARCHAR(16), owner VARCHAR(16))"
)
PUMP = "CREATE TABLE pump (ts TIMESTAMP, v INT, operator VARCHAR(16))"
ENDS = count()


def plant(server, *statements, table=TURBINES, **settings):
    settings = {"columns": {"exclude": ["operator", "owner"]}, "meta_topic": "events"} | settings
    return meters(
        server, *statements, definition="DATABASE {database}", table=table, with_meta=True, **settings
    )


def read(mirror, *statements, resubscribes=False):
    """Runs the statements, and gives all records up to then."""
    end = f"end{next(ENDS)}"
    mirror.server.execute(
        *statements, f"CREATE TABLE {end} (ts TIMESTAMP, n INT)", f"INSERT INTO {end} VALUES ({T0}, 1)"
    )
    if resubscribes:
        # TMQ hides a table from the consumers that were there at its SET TAG.
        mirror.resubscribe()
    records = []
    while not any(record.topic.endswith(f".{end}") for record in records):
        records += mirror.live(1)
    return records


def rows(records, table="m"):
    return [record.value for record in records if record.topic.endswith(f".{table}")]


def leaks(records):
    return [record.value for record in records if b"SECRET" in record.raw + (record.key or b"")]


def row(at, table="t1", tags="'north', 'SECRET'"):
    return insert(table, (at, "1, 'SECRET'"), tags=tags)


def restarted(mirror):
    """Keeps nothing but the stored names."""
    mirror.context = replace(mirror.context)
    mirror.restart()


def test_events_keep_the_other_tags_under_their_own_names(tdengine):
    mirror = plant(tdengine)

    records = read(
        mirror,
        "CREATE TABLE t1 USING m (owner, farm) TAGS ('SECRET', 'north')",
        "CREATE TABLE t2 USING m (farm, owner) TAGS (NULL, 'SECRET')",
        "ALTER TABLE t1 SET TAG owner = 'SECRET2'",
        "ALTER TABLE t1 SET TAG farm = 'south'",
        "ALTER TABLE t1 SET TAG " + ("farm = 'east'" if tdengine.sim else "owner = 'SECRET3', farm = 'east'"),
    )

    assert leaks(records) == []
    told = [r.value for r in records if r.topic == "events" and r.value["table"] == "t1"]
    assert [[(tag["name"], tag["value"]) for tag in event["tags"]] for event in told] == [
        [("farm", "north")],
        [],
        [("farm", "south")],
        [("farm", "east")],
    ]
    assert "north" in told[0]["json"]


def test_a_dead_letter_has_only_the_mirrored_columns(tdengine):
    table = "CREATE STABLE m (ts TIMESTAMP, v VARCHAR(8), operator VARCHAR(16)) TAGS (owner VARCHAR(16))"
    mirror = plant(tdengine, table=table, charset="ascii", on_bad_row="dead_letter")

    live = read(mirror, insert("t1", (0, "'é', 'SECRET'"), tags="'SECRET'"))

    letters = [record for record in live + mirror.history() if record.topic == DEAD_LETTERS]
    assert [[cell["name"] for cell in letter.value["columns"]] for letter in letters] == [["ts", "v"]] * 2
    assert leaks(letters) == []


@pytest.mark.parametrize("columns", [{"exclude": ["operator", "m.Own*"]}, {"include": ["v", "f*"]}])
@pytest.mark.parametrize("seen_before", [True, False])
def test_a_tag_stays_out_through_two_renames(tdengine, columns, seen_before):
    mirror = plant(tdengine, row(0), columns=columns)
    records = read(mirror) if seen_before else []

    tdengine.execute(
        row(1),
        "ALTER STABLE m RENAME TAG owner f1",
        "ALTER TABLE t1 SET TAG f1 = 'SECRET2'",
        row(2, "t2"),
        "ALTER STABLE m RENAME TAG f1 f2",
        row(3, "t3"),
    )
    restarted(mirror)
    records += read(mirror, resubscribes=True)
    restarted(mirror)
    records += read(mirror, row(4, "t4")) + mirror.history()

    assert leaks(records) == []
    assert [value["farm"] for value in rows(records)] == ["north"] * 10


def test_the_present_name_also_covers_the_former_ones(tdengine):
    mirror = plant(
        tdengine,
        PUMP,
        row(0),
        insert("pump", (0, "1, 'SECRET'"), stable=""),
        "ALTER STABLE m RENAME TAG owner lessor",
        "ALTER TABLE pump RENAME COLUMN operator staff",
        columns={"exclude": ["m.operator", "lessor", "staff"]},
    )

    records = read(mirror)

    assert leaks(records) == []
    assert rows(records)[0]["farm"] == "north" and rows(records, "pump")[0]["v"] == 1


@pytest.mark.parametrize("seen_before", [True, False])
def test_a_normal_table_s_column_stays_out(tdengine, seen_before):
    mirror = plant(tdengine, insert("pump", (0, "1, 'SECRET'"), stable=""), table=PUMP)
    records = read(mirror) if seen_before else []

    tdengine.execute(
        "ALTER TABLE pump RENAME COLUMN operator staff",
        insert("pump", (1, "1, 'SECRET'"), stable=""),
        "ALTER TABLE pump RENAME COLUMN v volts",
        "ALTER TABLE pump ADD COLUMN note VARCHAR(16)",
        insert("pump", (2, "1, 'SECRET', 'plain'"), stable=""),
    )
    restarted(mirror)
    records += read(mirror) + mirror.history()

    assert leaks(records) == []
    assert [value.get("v") or value["volts"] for value in rows(records, "pump")] == [1] * 6
    assert [value.get("note") for value in rows(records, "pump")] == [None, None, "plain"] * 2


@pytest.mark.dialect(renames_stable_columns=True)
@pytest.mark.parametrize("seen_before", [True, False])
def test_a_supertable_s_column_stays_out(tdengine, seen_before):
    mirror = plant(tdengine, row(0))
    records = read(mirror) if seen_before else []

    tdengine.execute("ALTER STABLE m RENAME COLUMN operator staff", row(1))
    records += read(mirror) + mirror.history()

    assert leaks(records) == []
    assert [value["farm"] for value in rows(records)] == ["north"] * 4


def test_a_copy_leaves_out_a_tag_whose_rename_no_reader_has_reached(tdengine):
    mirror = plant(tdengine, row(0))
    read(mirror)

    tdengine.execute("ALTER STABLE m RENAME TAG owner lessor")
    restarted(mirror)

    assert rows(mirror.history()) == [{"tbname": "t1", "ts": T0, "v": 1, "farm": "north", "_unset": None}]


@pytest.mark.parametrize("seen_before", [True, False])
def test_a_tag_that_is_added_and_renamed_unseen_stays_out(tdengine, seen_before):
    mirror = plant(tdengine, table=TURBINES.replace(", owner VARCHAR(16)", ""))
    records = read(mirror) if seen_before else []

    records += read(
        mirror,
        row(0, tags="'north'"),
        "ALTER STABLE m ADD TAG owner VARCHAR(16)",
        "ALTER TABLE t1 SET TAG owner = 'SECRET'",
        row(1),
        "ALTER STABLE m RENAME TAG owner lessor",
        "ALTER STABLE m ADD TAG zone VARCHAR(16)",
        row(2, "t2", "'north', 'SECRET', 'coast'"),
        resubscribes=True,
    )

    assert leaks(records) == []
    assert [(value["farm"], value.get("zone")) for value in rows(records)][1:] == [
        ("north", None),
        ("north", "coast"),
    ]


@pytest.mark.parametrize(
    "replacement",
    [
        ["ALTER STABLE m DROP TAG owner", "ALTER STABLE m ADD TAG region VARCHAR(16)"],
        ["DROP STABLE m", TURBINES.replace("owner", "region")],
    ],
)
def test_a_new_tag_in_the_place_of_a_left_out_one_is_mirrored(tdengine, replacement):
    mirror = plant(tdengine, row(0))
    read(mirror)

    records = read(mirror, *replacement, row(1, "t2", "'north', 'coast'"))

    assert [value["region"] for value in rows(records)] == ["coast"]


def test_the_warning_s_remedy_mirrors_the_renamed_tag(tdengine, caplog):
    mirror = plant(tdengine, row(0, tags="'north', 'Smith'"))
    read(mirror, "ALTER STABLE m RENAME TAG owner lessor")
    assert "The tag 'lessor' of 'm' is left out, since it was renamed from 'owner'" in caplog.text
    assert "add 'lessor' to `columns.include`" in caplog.text

    again = Mirror(tdengine, mirror.topic.name, columns={"include": ["*", "lessor"], "exclude": "owner"})
    again.context = replace(again.context, lineages=mirror.context.lineages)

    assert rows(again.history())[0]["lessor"] == "Smith"


def test_the_journal_is_the_same_whatever_the_left_out_values_are(tdengine):
    def journal(v, salary):
        table = "CREATE STABLE m (ts TIMESTAMP, v INT, salary INT) TAGS (g INT)"
        mirror = plant(
            tdengine, insert("t1", (0, f"{v}, {salary}")), table=table, columns={"exclude": "salary"}
        )
        mirror.context = replace(mirror.context, keeps_journal=True)
        mirror.restart()
        message = next(message for message in mirror.messages() if message.payload)
        live = mirror.converters[message.vgroup].convert(message).journal
        return live + [part for chunk in mirror.chunks() for part in chunk.output.journal]

    assert journal(1, 50_000) == journal(1, 90_000) != journal(2, 50_000)


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        (
            {"key": ["tbname", "owner"], "columns": {"exclude": "owner"}},
            "`key` names 'owner', which `columns`",
        ),
        ({"columns": {"exclude": "ts"}}, "names 'ts', the timestamp of 'm'"),
        ({"columns": {"include": "v"}}, "leaves out 'badge', the composite key of 'm'"),
    ],
)
def test_what_cannot_be_left_out_is_a_stop(tdengine, settings, text):
    table = "CREATE STABLE m (ts TIMESTAMP, badge INT PRIMARY KEY, v INT) TAGS (owner INT)"
    mirror = plant(tdengine, insert("t1", (0, "7, 1")), table=table, **settings)

    with pytest.raises(StopError, match=text):
        read(mirror)


def test_swapped_tags_are_both_left_out():
    def listed(*tags):
        return [Declared("ts", "TIMESTAMP", False, 1), *(Declared(tag, "VARCHAR", True) for tag in tags)]

    known = lineage.seen(lineage.seen((), listed("farm", "owner")), listed("owner", "farm"))

    assert not Choice.of(Columns(exclude="owner"), "m", known).allows("farm")


def test_the_stored_form_of_0_3_0_opens():
    tag = {
        "name": "lessor",
        "type": "VARCHAR",
        "is_tag": True,
        "id": None,
        "awaits_event": False,
        "is_present": True,
    }
    document = {"format": 1, "columns": [tag | {"former": ["owner"], "suspected": ["farm"]}]}

    known = lineage.loads(json.dumps(document).encode(), "m")

    assert known[0].names == {"lessor", "owner", "farm"}
    assert json.loads(lineage.dumps(known)) == document
