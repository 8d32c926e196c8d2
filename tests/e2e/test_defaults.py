"""What a mapping of one line does, with no setting but its database."""

import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

from tests.audit.plant import OLD, Plant
from tests.support.waiting import eventually


def test_a_database_older_than_its_wal_is_mirrored_whole_and_once_beside_writers(site):
    plant, done = Plant(site), threading.Event()
    plant.mapping["history_rows_per_s"] = 100
    for table in range(10):
        plant.insert(f"d{table}", *range(OLD, OLD + 200, 2))
    site.tdengine.expire_wal(plant.database)
    plant.insert("d0", *range(OLD + 1000, OLD + 1030))
    site.save()
    assert "every stored row: 1,030 rows, in 10 tables" in " ".join(site.command("check").split())

    def write():
        """Between the stored rows, so that the copy meets them."""
        for number in range(1000):
            plant.insert(f"d{number % 10}", OLD + 1 + number // 10 * 2)
            if done.wait(0.01):
                return

    bridge = site.start()
    eventually(lambda: any(vgroup["backfill"] for vgroup in bridge.vgroups()))
    writer = threading.Thread(target=write)
    writer.start()
    try:
        eventually(lambda: any(v["backfill"] and v["backfill"]["rows"] for v in bridge.vgroups()))
        bridge.restart()
        eventually(lambda: [(v["state"], v["holes"]) for v in bridge.vgroups()] == [("running", [])] * 2)
    finally:
        done.set()
        writer.join()

    stored = plant.stored()
    eventually(lambda: plant.mirrored().keys() == stored.keys())
    assert plant.mirrored() == stored
    assert stored.total() > 1030


def test_a_bad_row_holds_up_no_other_and_follows_once_the_setting_is_mended(site):
    plant = Plant(site, vgroups=1)
    plant.mapping["charset"] = "ascii"
    plant.start()
    plant.sql(f"INSERT INTO a USING m TAGS (1) VALUES ({OLD}, 1, '20°C')")
    plant.insert("a", OLD + 1)

    plant.bridge.reaches("degraded", saying="Kafka has 1 row of 'a' only as dead letters")
    site.records(1, plant.mapping["kafka_topic"])
    del plant.mapping["charset"]
    site.reload(plant.bridge)

    eventually(lambda: plant.repairs() == [("a", OLD, "missing")])
    plant.bridge.reaches("running")
    assert [record.value["note"] for record in plant.records()] == ["n0", "20°C"]
    assert len(site.read(f"tmq-bridge.{site.name}.dead-letters")) == 1


def test_overwrites_that_tag_changes_hide_arrive_though_no_sum_sees_them(site):
    plant, done = Plant(site, vgroups=1), threading.Event()
    del plant.mapping["audit"]
    columns = ["price DECIMAL(10,2)", "raw VARBINARY(4)", "x DOUBLE", *(f"c{n} INT" for n in range(35))]
    plant.sql(f"CREATE STABLE w (ts TIMESTAMP, {', '.join(columns)}) TAGS (g INT)")
    before = {"price": "1.10", "raw": r"'\x01'", "x": "0.000001", "c34": "1"}
    after = {"price": "1.11", "raw": r"'\x02'", "x": "0.000002", "c34": "2"}

    def write(values):
        for at, (column, value) in enumerate(values.items(), OLD):
            plant.sql(f"INSERT INTO hot USING w TAGS (0) (ts, {column}) VALUES ({at}, {value})")

    def set_tags():
        while not done.wait(0.05):
            plant.catalog.rows(f"ALTER TABLE {plant.database}.hot SET TAG g = 1")

    def last_values():
        last = {record.value["ts"]: record.value for record in plant.records()}
        return [last[at][column] for at, column in enumerate(after, OLD)]

    bridge = site.start()
    bridge.reaches("running")
    write(before)
    site.records(4, plant.mapping["kafka_topic"])
    with ThreadPoolExecutor(1) as pool:
        setting = pool.submit(set_tags)
        try:
            bridge.reaches("degraded", saying="'hot'")
            write(after)
        finally:
            done.set()
    setting.result()

    site.records(8, plant.mapping["kafka_topic"])
    bridge.reaches("running")
    assert last_values() == [Decimal("1.11"), b"\x02", 0.000002, 2]
    assert len(plant.records()) == 8
