"""Rows that are stored and that TMQ never delivers reach Kafka once. Nothing else is sent again."""

import pytest

from bridge.devstack.simulator.losses import stale_insert
from tests.audit.plant import OLD
from tests.support.waiting import eventually


@pytest.mark.dialect(selects_into_stables=True)
@pytest.mark.parametrize("definition", [None, "STABLE m", "SELECT tbname, ts, v FROM m"])
def test_an_insert_of_a_query_into_a_new_table_arrives_whole_and_once(plant, definition):
    if definition:
        plant.read_topic(definition)
    plant.insert("src", *range(OLD, OLD + 100), v=7)
    plant.start()

    plant.sql("INSERT INTO m (tbname, g, ts, v) SELECT 'new', 1, ts, v FROM src")
    plant.passes()
    plant.bridge.restart()
    plant.passes()

    assert plant.mirrored() == plant.stored()
    assert plant.stored().total() == 200
    assert plant.repairs() == [("new", OLD + n, "missing") for n in range(1, 100)]
    assert plant.found("missing_rows") == 99


def test_overwrites_partial_inserts_deletes_late_rows_and_alterations_cause_no_repair(plant):
    sql, now = plant.sql, plant.recent
    plant.mapping["audit"]["sweep_period_s"] = 1
    sql("CREATE TABLE pairs (ts TIMESTAMP, k VARCHAR(8) PRIMARY KEY, v INT)")
    plant.start()

    for table in ("a", "b", "c"):
        plant.insert(table, OLD, now, now + 1, now + 2, now + 10**9)
    plant.insert("a", OLD, now, v=1)
    sql(
        f"INSERT INTO b (ts, v) VALUES ({now}, 5) ({now + 3}, 6)",
        f"INSERT INTO b (ts, note) VALUES ({now + 3}, 'later')",
        f"INSERT INTO pairs VALUES ({now}, 'x', 1) ({now}, 'y', 2)",
        f"INSERT INTO pairs VALUES ({now}, 'x', 3)",
        f"DELETE FROM a WHERE ts >= {now + 1} AND ts <= {now + 1}",
    )
    plant.sweeps()
    plant.insert("a", now + 1, OLD - 1, v=2)
    sql(f"DELETE FROM m WHERE ts >= {now + 2} AND ts <= {now + 2}", "DROP TABLE c")
    plant.insert("c", now, v=3)
    sql("ALTER STABLE m DROP COLUMN note", "ALTER STABLE m ADD COLUMN note BIGINT")
    sql(f"INSERT INTO a VALUES ({now + 4}, 4, 4)")
    plant.sweeps()

    assert plant.repairs() == []
    assert plant.found("surplus_rows") == 0
    assert plant.stored().keys() <= plant.mirrored().keys()


def test_a_pass_repairs_recent_rows_and_a_sweep_the_old_rows_of_old_tables(lossy_plant):
    plant, now = lossy_plant, lossy_plant.recent
    for table in ("a", "b", "c"):
        plant.insert(table, OLD, now)
    plant.make_tables_old()
    plant.start()
    plant.passes()

    with plant.losing():
        plant.insert("a", now + 1)
        plant.insert("b", now, v=9)
        plant.insert("c", OLD + 1)
    plant.passes()
    assert plant.repairs() == [("a", now + 1, "missing"), ("b", now, "different")]
    assert [r.value["v"] for r in plant.records() if r.key == b"b"][-1] == 9

    # Neither a restart nor the loss of Redis makes it forget what it has sent.
    plant.bridge.kill()
    plant.site.redis.client().delete(*plant.site.redis.client().keys(f"*{plant.site.name}*"))
    plant.mapping["audit"]["sweep_period_s"] = 1
    plant.bridge = plant.site.start()
    plant.sweeps()
    assert plant.mirrored() == plant.stored() + type(plant.stored())([("b", now, 0)])
    assert (plant.found("missing_rows"), plant.found("different_rows")) == (2, 1)
    assert plant.bridge.metric("tmq_bridge_audit_missing_rows_total") == 1


def test_rows_that_the_user_left_out_stay_out(lossy_plant):
    plant, now = lossy_plant, lossy_plant.recent
    plant.read_topic("STABLE m WHERE g = 1")
    plant.mapping |= {"start": "latest", "tables": {"exclude": ["x*"]}}
    plant.mapping["audit"]["sweep_period_s"] = 1
    plant.insert("a", OLD, now, now + 10**9)
    plant.start()

    plant.insert("x1", now)
    plant.insert("outside", now, g=2)
    with plant.losing():
        plant.insert("a", now + 1)
    plant.sweeps()
    assert plant.repairs() == [("a", now + 1, "missing")]

    # The filter was judged when its row was read. Moving the position on skips a row by choice.
    plant.sql("ALTER TABLE outside SET TAG g = 1")
    plant.sweeps()
    plant.site.command("pause", "m")
    plant.insert("a", now + 2)
    plant.site.command("offsets", "set", "m", "latest", "--yes")
    plant.site.command("resume", "m")
    plant.sweeps()
    assert list(plant.mirrored()) == [("a", now + 1, 0)]


def test_an_audit_that_only_reports_shows_the_loss_until_it_may_repair(lossy_plant):
    plant, now = lossy_plant, lossy_plant.recent
    plant.mapping["audit"]["mode"] = "report"
    plant.start()
    with plant.losing():
        plant.insert("a", now, OLD)

    plant.bridge.reaches("degraded", saying="found 2 rows of 'a' that Kafka lacks")
    plant.passes()
    assert (plant.found("unrepaired_rows"), plant.records()) == (2, [])

    plant.mapping["audit"]["mode"] = "repair"
    plant.site.reload(plant.bridge)
    plant.passes()
    plant.bridge.reaches("running")
    assert plant.mirrored() == plant.stored()


def test_a_record_whose_row_was_never_stored_is_reported_once(lossy_plant):
    plant, now, sim = lossy_plant, lossy_plant.recent, lossy_plant.site.tdengine.sim
    plant.mapping["meta_topic"] = events = f"{plant.site.name}.events"
    plant.insert("a", now)
    plant.insert("gone", now)
    plant.start()
    both = f"INSERT INTO a (ts, v) VALUES ({now + 1}, 1) gone (ts, v) VALUES ({now + 1}, 1)"
    send = stale_insert(sim, plant.database, both)
    plant.sql("DROP TABLE gone")
    with pytest.raises(Exception, match="exist"):
        send()
    plant.insert("a", now + 2)

    eventually(lambda: plant.found("surplus_rows"))
    plant.passes()
    (event,) = (record.value for record in plant.site.read(events) if record.value["kind"] == "surplus")
    assert (event["table"], event["from_time"], event["to_time"]) == ("a", now + 1, now + 1)
    assert plant.found("surplus_rows") == 1
    assert "1 records of 'a' whose rows TDengine logged and did not store" in plant.bridge.output


def test_a_mapping_that_cannot_be_audited_says_why_and_goes_on(plant):
    plant.read_topic("SELECT ts, v FROM m")
    plant.insert("a", OLD)
    plant.bridge = plant.site.start()

    plant.site.records(1, plant.mapping["kafka_topic"])
    plant.bridge.reaches("running")
    assert {audit["state"] for audit in plant.audits()} == {"unavailable"}
    assert "does not select tbname" in plant.audits()[0]["reason"]
