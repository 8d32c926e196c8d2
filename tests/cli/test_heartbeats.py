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
