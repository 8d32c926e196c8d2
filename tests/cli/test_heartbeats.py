"""A heartbeat may claim only what a consumer can already read."""

import time

import pytest

from tests.support.waiting import eventually


def beating(plant, **settings):
    topic = f"{plant.name}.beats"
    plant.configure({"heartbeat_topic": topic, "heartbeat_interval_s": 1} | settings)
    return lambda: [record.value for record in plant.reader.read(topic, settled=False)]


def complete_until(plant, beats):
    last = {beat["vgroup"]: beat["complete_until"] or 0 for beat in beats}
    return min(last.get(vgroup, 0) for vgroup in plant.vgroups)


@pytest.mark.parametrize("format_", ["avro", "json"])
def test_completeness_follows_the_rows_and_goes_on_in_a_quiet_plant(site, format_):
    beats = beating(site, format=format_, audit={"interval_s": 1})
    site.write(50)
    site.run()

    site.write(5)
    # The second time, nothing has been written since the first.
    for _ in range(2):
        written_ms = time.time() * 1000
        eventually(lambda at=written_ms: complete_until(site, beats()) > at)
        assert len(site.reader.read(site.name)) == site.meters.written

    *_, last = eventually(lambda: [b for b in beats() if b["audited_until"] and b["complete_until"]])
    assert (last["site"], last["mapping"], last["database"], last["vgroups"]) == (
        site.name,
        "m",
        site.database,
        2,
    )
    assert max(last["complete_until"], last["audited_until"]) <= last["time"]


def test_nothing_is_claimed_during_a_copy(site):
    beats = beating(site, start="history", history_rows_per_s=5)
    site.write(500)
    site.run()

    eventually(lambda: len(beats()) >= 6)

    assert {beat["complete_until"] for beat in beats()} == {None}


def next_beats(plant, beats, field="complete_until"):
    """Each vgroup's first heartbeat that vouches for the present."""
    now_ms = time.time() * 1000

    def found():
        firsts = {b["vgroup"]: b for b in reversed(beats()) if (b[field] or 0) > now_ms}
        return len(firsts) == len(plant.vgroups) and firsts

    return eventually(found)


def beyond(beats, records):
    """The records that a consumer lacks once it has read as far as their vgroup's heartbeat says."""
    ends = {
        (vgroup, end["topic"], end["partition"]): end["offset"]
        for vgroup, beat in beats.items()
        for end in beat["end_offsets"]
    }
    return [
        record
        for record in records
        if record.offset
        >= ends.get((int(record.headers["tmq.source"].split("/")[2]), record.topic, record.partition), 0)
    ]


def two_supertables(site, alarm_tables=8, **settings):
    site.map_database()
    database = site.database
    site.tdengine.execute(
        f"CREATE STABLE {database}.alarms (ts TIMESTAMP, note VARCHAR(9)) TAGS (n INT)",
        "CREATE TABLE "
        + " ".join(f"{database}.a{n} USING {database}.alarms TAGS ({n})" for n in range(alarm_tables)),
    )
    return beating(site, kafka_topic=f"{site.name}.rows.{{stable}}", **settings)


def alarm(site, tables, ts=1_700_000_000_000, note="'ok'"):
    site.tdengine.execute(
        "INSERT INTO " + " ".join(f"{site.database}.a{n} VALUES ({ts}, {note})" for n in tables)
    )


@pytest.mark.parametrize("format_", ["avro", "json"])
def test_end_offsets_cover_every_row_also_those_of_an_earlier_owner(site, format_):
    beats = two_supertables(site, format=format_, topic={"partitions": 3})
    topics = [f"{site.name}.rows.{stable}" for stable in ("alarms", "meters")]
    alarm(site, range(8))
    bridge = site.run()
    for _ in range(3):
        site.write(20)
        found = next_beats(site, beats)
        records = site.reader.read(*topics)
        assert (len(records), beyond(found, records)) == (site.meters.written + 8, [])

    bridge.kill()
    site.write(5)
    site.run()

    found = next_beats(site, beats)
    records = site.reader.read(*topics)
    assert (len(records), beyond(found, records)) == (site.meters.written + 8, [])
    assert {end["topic"] for beat in found.values() for end in beat["end_offsets"]} == set(topics)


def test_bad_rows_in_more_tables_than_a_hole_names_leave_other_supertables_their_watermark(site):
    beats = two_supertables(site, alarm_tables=500, start="earliest", charset="ascii")
    site.run()
    site.write(5)

    alarm(site, range(500), note="'5 °C'")

    found = next_beats(site, beats, "others_complete_until")
    assert [(b["complete_until"], b["incomplete"]) for b in found.values()] == [(None, ["alarms"])] * 2
    records = site.reader.read(f"{site.name}.rows.meters")
    assert (len(records), beyond(found, records)) == (site.meters.written, [])
    assert [hole["tables"] for hole in site("holes", "--json", code=1).json["holes"]] == [[], []]


def test_a_backfill_and_a_wider_filter_take_only_their_own_supertables_watermark(site):
    beats = two_supertables(site, history_rows_per_s=2, start="earliest", stables={"exclude": "meters"})
    site.write(500)
    for second in range(100):
        alarm(site, range(8), ts=1_700_000_000_000 + second)
    bridge = site.run()
    next_beats(site, beats)

    def incomplete():
        found = next_beats(site, beats, "others_complete_until").values()
        return [(beat["complete_until"], beat["incomplete"]) for beat in found]

    site("backfill", "--table", "a?", "--no-wait")
    assert incomplete() == [(None, ["alarms"])] * 2

    site("backfill", "--cancel")
    bridge.terminate()
    site.configure({"stables": None})
    site.run()
    assert incomplete() == [(None, ["meters"])] * 2
