"""The copy, the audit and `verify` read a topic's filter as TMQ does, though taosAdapter has another zone."""

from datetime import datetime, timedelta

import pytest

from tests.audit.plant import Plant

HOUR_MS = 3_600_000


@pytest.mark.parametrize(("test", "hours"), [(">=", range(12)), ("<", range(-12, 0))], ids=["from", "before"])
def test_a_filter_by_local_time(site, test, hours):
    if not site.tdengine.real:
        site.tdengine.sim.zone = "Asia/Shanghai"
    plant = Plant(site, vgroups=1)
    # The bridge then moves a quiet query topic to the WAL's end within seconds, which the audit waits for.
    plant.sql(f"ALTER DATABASE {plant.database} WAL_RETENTION_PERIOD 40")
    zone = {row[0]: row[1] for row in plant.catalog.rows("SHOW VARIABLES")}["timezone"]
    # Recent, so that the audit's passes cover the rows on one side of it.
    edge = datetime.now(datetime.strptime(zone[-6:-1], "%z").tzinfo).replace(microsecond=0) - timedelta(
        minutes=2
    )
    edge_ms = int(edge.timestamp()) * 1000
    plant.read_topic(f"SELECT tbname, ts, v FROM m WHERE ts {test} '{edge:%Y-%m-%d %H:%M:%S}'")
    plant.mapping["start"] = "history"
    plant.insert("old", *(edge_ms + hour * HOUR_MS for hour in range(-12, 12)))

    plant.start()
    site.records(12, plant.mapping["kafka_topic"])
    plant.insert("new", *(edge_ms + hour * HOUR_MS for hour in range(-12, 12)))
    plant.passes()

    records = site.records(24, plant.mapping["kafka_topic"])
    assert {record.value["ts"] for record in records} == {edge_ms + hour * HOUR_MS for hour in hours}
    assert "24 rows in TDengine" in site.command("verify", "--append-only", "--strict")
