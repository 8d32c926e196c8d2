"""A database topic through changes of every kind and through kills, as Confluent's deserializer reads it."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

from tests.e2e.site import arrives

T0 = 1_700_000_000_000


class Plant:
    """Writes rows, and notes the record that each must become, without its nulls."""

    def __init__(self, site, client):
        self.expected = defaultdict(list)
        self._site = site
        self._count = 0
        self._deserialize = AvroDeserializer(client, conf={"subject.name.strategy.type": "TOPIC"})

    def insert(self, table, values, columns="", **fields):
        self._count += 1
        self._site.tdengine.execute(f"INSERT INTO {table} {columns} VALUES ({T0 + self._count}, {values})")
        moment = datetime.fromtimestamp(T0 // 1000, UTC) + timedelta(milliseconds=self._count)
        self.expected[table].append({"tbname": table, "ts": moment, **fields})
        return T0 + self._count

    def values(self, *topics):
        for message in self._site.reader.messages(*topics, settled=False):
            context = SerializationContext(message.topic(), MessageField.VALUE)
            value = self._deserialize(message.value(), context)
            yield {name: field for name, field in value.items() if field is not None}

    def mirrored(self, prefix):
        tables = defaultdict(list)
        for value in self.values(*(f"{prefix}.{family}" for family in ("meters", "pumps", "logbook"))):
            tables[value["tbname"]].append(value)
        return tables

    def caught_up(self, prefix):
        return arrives(lambda: sum(map(len, (now := self.mirrored(prefix)).values())) >= self._count and now)

    def is_mirrored(self):
        mirrored = self.caught_up(self._site.name)
        for table in mirrored.keys() | self.expected.keys():
            assert mirrored[table] == self.expected[table]


def test_kafka_holds_exactly_what_was_written(site, kafka, registry):
    site.use_registry(registry, kafka)
    client, sql = registry.client(), site.tdengine.execute
    database = site.tdengine.database(vgroups=2)
    source, events = site.tdengine.topic(f"DATABASE {database}", with_meta=True), f"{site.name}.events"
    site.map("m", source, kafka_topic="{name}.{stable}", meta_topic=events)
    plant = Plant(site, client)
    insert = plant.insert
    bridge = site.start()

    sql(
        "CREATE STABLE meters (ts TIMESTAMP, v INT, note VARCHAR(4)) TAGS (hall NCHAR(4), n BIGINT UNSIGNED)",
        "CREATE STABLE pumps (ts TIMESTAMP, flow DECIMAL(10, 2)) TAGS (info JSON)",
        "CREATE TABLE logbook (ts TIMESTAMP, entry NCHAR(16), raw VARBINARY(4))",
        f"CREATE TABLE d1 USING meters TAGS ('北京', {2**64 - 1}) d2 USING meters TAGS ('北京', {2**64 - 1})",
        """CREATE TABLE p1 USING pumps TAGS ('{"kind":"feed"}')""",
    )
    tags = {"hall": "北京", "n": Decimal(2**64 - 1)}
    first = insert("d1", "1, 'a'", v=1, note="a", **tags)
    insert("d2", "2, NULL", v=2, **tags)
    insert("d2", "3", "(ts, v)", v=3, _unset="note", **tags)
    insert("p1", "'-12.34'", flow=Decimal("-12.34"), info='{"kind":"feed"}')
    insert("logbook", r"'开机', '\x00ff'", entry="开机", raw=b"\x00\xff")
    plant.is_mirrored()
    assert len(client.get_versions(f"{site.name}.meters-value")) == 1

    # One change at a time.
    sql("ALTER STABLE meters ADD COLUMN extra DOUBLE")
    insert("d1", "4, 'b', 0.5", v=4, note="b", extra=0.5, **tags)
    sql("ALTER STABLE meters MODIFY COLUMN note VARCHAR(16)")
    insert("d1", "5, 'much longer', 1.5", v=5, note="much longer", extra=1.5, **tags)
    sql("ALTER TABLE logbook RENAME COLUMN entry remark")
    insert("logbook", "'new name', NULL", remark="new name")
    plant.is_mirrored()

    # Several in one message. `_unset` is judged by the table as it is when the row is read.
    bridge.kill()
    insert("d2", "6, 'old', NULL", v=6, note="old", _unset="note_bigint", **tags)
    sql("ALTER STABLE meters DROP COLUMN note")
    insert("d2", "7, 2.5", v=7, extra=2.5, _unset="note_bigint", **tags)
    sql("ALTER STABLE meters ADD COLUMN note BIGINT")
    insert("d2", f"8, NULL, {2**62 + 1}", v=8, note_bigint=2**62 + 1, **tags)
    bridge.restart()
    plant.is_mirrored()

    # Tags have their value at look-up, so each row is awaited before the next change.
    for change, tags in (
        ("ALTER STABLE meters DROP TAG n", {"hall": "北京"}),
        ("ALTER STABLE meters ADD TAG n BOOL", {"hall": "北京"}),
        ("ALTER STABLE meters MODIFY TAG hall NCHAR(16)", {"hall": "北京"}),
        ("ALTER STABLE meters RENAME TAG hall wing", {"wing": "北京"}),
    ):
        sql(change)
        insert("d1", "9, NULL, NULL", v=9, **tags)
        plant.is_mirrored()

    sql(f"DELETE FROM d1 WHERE ts >= {first} AND ts <= {first}")
    insert("d1", "10, NULL, NULL", v=10, **tags)
    sql("CREATE TABLE d3 USING meters TAGS ('west', false)")
    insert("d3", "11, NULL, NULL", v=11, wing="west", n_bool=False)
    bridge.restart()
    insert("d3", "12, NULL, NULL", v=12, wing="west", n_bool=False)
    plant.is_mirrored()

    # Old rows again, after all the changes, into topics whose schemas grow from nothing.
    site.map("replay", source, kafka_topic="{name}.replay.{stable}", tags=False)
    site.reload(bridge)
    assert without_tags(plant.caught_up(f"{site.name}.replay")) == without_tags(plant.expected)

    # After SET TAG, a real server sends no more of this table's rows to the consumer groups that exist.
    sql("ALTER TABLE d3 SET TAG n = true")
    insert("d3", "13, NULL, NULL", v=13, wing="west", n_bool=True)
    plant.is_mirrored()

    sql("DROP TABLE d3")
    arrives(lambda: any(event["kind"] == "drop" for event in plant.values(events)))
    found = list(plant.values(events))
    assert [event["table"] for event in found if event["kind"] == "drop"] == ["d3"]
    assert [event["tags"][0]["value"] for event in found if event["kind"] == "set_tag"] == ["true"]
    assert {event["change"] for event in found if event["kind"] == "alter"} == {
        *(f"{verb}_{part}" for verb in ("add", "drop", "widen", "rename") for part in ("column", "tag"))
    }
    (delete,) = (event for event in found if event["kind"] == "delete")
    assert (delete["table"], delete["from_time"], delete["to_time"]) == ("d1", first, first)
    ends = {
        record.value["v"]: int(record.headers["tmq.source"].rpartition("-")[2])
        for record in site.read(f"{site.name}.meters")
    }
    assert ends[9] <= delete["offset"] < ends[10]


def test_a_new_tag_value_shows_at_once_with_events_and_after_a_while_without(site):
    site.tdengine.database()
    sql = site.tdengine.execute
    sql("CREATE STABLE s (ts TIMESTAMP, v INT) TAGS (hall INT)", "CREATE TABLE d1 USING s TAGS (1)")
    told = site.map("told", site.tdengine.topic("STABLE s", with_meta=True))["kafka_topic"]
    untold = site.map("untold", site.tdengine.topic("STABLE s"), tag_refresh_s=0.001)["kafka_topic"]
    site.start()

    for hall in (1, 2, 3):
        sql(f"ALTER TABLE d1 SET TAG hall = {hall}", f"INSERT INTO d1 VALUES ({T0 + hall}, 0)")
        for topic in (told, untold):
            assert site.records(hall, topic)[-1].value["hall"] == hall


def without_tags(tables):
    """Also without a suffix: of two types that are met at once, either may get the plain name."""
    tags = {"hall", "wing", "n", "n_bool", "info", "_unset"}
    return {
        table: [{key.split("_")[0]: value for key, value in row.items() if key not in tags} for row in rows]
        for table, rows in tables.items()
    }
