"""`backfill --to-topic` serves a new consumer, and nobody else may notice it."""

import json

import pytest

from tests.cli.test_heartbeats import alarm, beyond, next_beats, two_supertables
from tests.support.kafka_admin import delete_topic
from tests.support.waiting import eventually


def test_the_copy_goes_only_to_its_topic_and_outlasts_a_kill(site):
    beats = two_supertables(site, audit={"interval_s": 1}, meta_topic=f"{site.name}.events")
    own, copy = f"{site.name}.rows.meters", f"{site.name}.copy.meters"
    site.write(60)
    bridge = site.run()
    next_beats(site, beats)

    site("backfill", "--to-topic", "{name}.copy.{stable}", "--rate", 60, "--no-wait")
    eventually(lambda: site.reader.read(copy, settled=False))
    found = next_beats(site, beats)
    assert {end["topic"] for beat in found.values() for end in beat["end_offsets"]} == {own}
    assert {hole["cause"] for hole in site("holes", "--json").json["holes"]} == {"export"}
    bridge.kill()
    site.run()
    eventually(lambda: not site("holes", "--json").json["holes"])

    for topic in own, copy:
        assert site.meters.judge(site.reader.read(topic)).exact
    ends = [
        json.loads(r.value["json"])
        for r in site.reader.read(f"{site.name}.events")
        if r.value["kind"] == "copy_end"
    ]
    assert (
        sum(end["rows"] for end in ends if end["to_topic"] == "{name}.copy.{stable}") == site.meters.written
    )

    # The topic is its consumer's to delete.
    delete_topic(site.kafka, copy)
    assert site("holes", "--json").json["deleted_topics"] == []


def test_it_closes_no_hole_opens_none_and_keeps_out_of_the_journal(site):
    beats = two_supertables(site, start="latest", charset="ascii", audit={"interval_s": 3600})
    site.write(300)
    alarm(site, [0], note="'1 °C'")
    site.run()
    next_beats(site, beats)
    alarm(site, [1], note="'2 °C'")

    def holes():
        return [
            (h["cause"], h["tables"], h["lacking"]) for h in site("holes", "--json", code=None).json["holes"]
        ]

    eventually(holes)
    journal = f"tmq-bridge.{site.name}.audit.m"
    before = sum(len(message.value()) for message in site.reader.messages(journal))

    assert "2 in all" in site("backfill", "--to-topic", f"{site.name}.copy", code=1).err

    assert holes() == [("bad_row", ["a1"], 1)]
    assert site.meters.judge(site.reader.read(f"{site.name}.copy")).exact
    assert site.reader.read(f"{site.name}.rows.meters") == []
    # An entry for a row takes more than 4 bytes.
    assert (
        sum(len(message.value()) for message in site.reader.messages(journal)) - before
        < 4 * site.meters.written
    )


def test_several_supertables_share_one_topic_through_the_registry(site, registry):
    two_supertables(site, start="latest")
    site.configure(schema_registry={"url": registry.url})
    site.write(3)
    alarm(site, range(8))
    site.run()

    assert "The copy is complete" in site("backfill", "--to-topic", f"{site.name}.copy").out

    names = [record.schema["name"].rpartition(".")[2] for record in site.reader.read(f"{site.name}.copy")]
    assert sorted(names) == ["alarms"] * 8 + ["meters"] * 24


def test_cancelling_it_leaves_other_copies_alone(site):
    site.write(5)
    site("backfill", "--no-wait")
    site("backfill", "--to-topic", f"{site.name}-copy", "--no-wait")
    assert f"--cancel --to-topic {site.name}-copy" in site("backfill", "--to-topic", "other", code=1).err
    assert "not copying to other" in site("backfill", "--cancel", "--to-topic", "other").out

    site("backfill", "--cancel", "--to-topic", f"{site.name}-copy")

    assert [hole["cause"] for hole in site("holes", "--json", code=1).json["holes"]] == ["backfill"] * 2


@pytest.mark.parametrize(
    ("template", "fault"),
    [
        ("{name}.rows.{stable}", "prefix of its own"),
        ("{name}.rows.later", "prefix of its own"),
        ("{name}.beats", "prefix of its own"),
        ("tmq-bridge.{name}.{stable}", "prefix of its own"),
        ("a b", "use letters"),
        ("", "use letters"),
        ("copy.{table}", "max_table_topics"),
    ],
)
def test_a_topic_that_cannot_take_the_copy_is_refused(site, template, fault):
    two_supertables(site, max_table_topics=10, start="earliest")

    assert fault in site("backfill", "--to-topic", template, code=2).err
    assert site("holes", "--json").json["holes"] == []


def test_of_a_changelog_it_has_only_writes_and_headers_reach_the_deletes_too(site):
    beats = two_supertables(site, changelog=True, headers={"owner": "grid"})
    site.write(3)
    site.run()
    next_beats(site, beats)
    site.tdengine.execute(f"DELETE FROM {site.database}.d0")
    found = next_beats(site, beats)

    site("backfill", "--to-topic", f"{site.name}.copy")

    assert [record.value["_op"] for record in site.reader.read(f"{site.name}.copy")] == ["write"] * 21
    own = site.reader.read(f"{site.name}.rows.meters")
    assert {(r.value["_op"], r.headers["owner"]) for r in own} == {("write", "grid"), ("delete", "grid")}
    assert beyond(found, own) == []
