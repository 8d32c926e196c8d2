"""Faults that are planted between the converter and Kafka must be found."""

import json

from tests.verify.mirror import T0, finding


def vgroup_of(record):
    return dict(record.headers)["tmq.source"].split(b"/")[2]


def test_one_missing_extra_repeated_and_altered_row_are_each_found_among_many(mirror):
    mirror.meters(vgroups=2, topic={"partitions": 3})
    for table in range(10):
        mirror.write(range(table * 1000, table * 1000 + 500), f"d{table}")
    records = mirror.take(5000)
    at = {n: next(i for i, r in enumerate(records) if b"s%d" % n in r.value) for n in (1100, 2200, 3300)}
    altered = records[at[2200]]
    records[at[2200]] = altered._replace(value=altered.value.replace(b"s2200", b"s2201"))
    repeated = records[at[3300]]
    del records[at[1100]]
    # Each vgroup has transactions of its own.
    for vgroup in sorted({vgroup_of(record) for record in records}):
        mirror.send([record for record in records if vgroup_of(record) == vgroup])
    mirror.send([repeated])
    mirror.send(records[:50], commit=False)
    mirror.execute(f"DELETE FROM d4 WHERE ts = {T0 + 4400}")

    report = mirror.shows("--append-only", verified=4996, missing=1, extra=1, repeated=1, different=1)

    assert [(f["kind"], t["table"], t["first"]) for f in report["findings"] for t in f["tables"]] == [
        ("missing", "d1", "2023-11-14T22:13:21.100Z"),
        ("extra", "d4", "2023-11-14T22:13:24.400Z"),
        ("repeated", "d3", "2023-11-14T22:13:23.300Z"),
        ("different", "d2", "2023-11-14T22:13:22.200Z"),
    ]
    (example,) = finding(report, "different")["examples"]
    assert example["fields"] == [{"name": "s", "expected": "s2200", "found": "s2201"}]
    assert report["repair"] == (
        "tmq-bridge backfill m --from 2023-11-14T22:13:21.100Z --to 2023-11-14T22:13:22.201Z"
        f" --table d1 --table d2 -c {mirror.path}"
    )

    text = mirror.run("--from", "2023-11-14T22:13:22.200Z", "--to", "2023-11-14T22:13:23.300Z")
    assert text.returncode == 1
    assert "600 rows in TDengine, 600 records in Kafka" in text.stdout
    assert 'd2 at 2023-11-14T22:13:22.200Z: s is "s2201", not "s2200"' in text.stdout
    assert "tmq-bridge backfill m --from 2023-11-14T22:13:22.200Z" in text.stdout

    mirror.backfill()
    mirror.backfill()
    mirror.shows("--append-only", verified=4998, extra=1, repeated=1)


def test_a_range_of_the_wal_that_is_mirrored_again_is_told_from_rows_that_are_written_again(mirror):
    mirror.meters()
    mirror.write([1, 2])
    mirror.write([3])
    first = mirror.carry(3)
    mirror.send(first)
    mirror.write([10, 11])
    mirror.carry(2)
    mirror.write([10])
    mirror.carry(1)
    mirror.write([20])
    (last,) = mirror.take(1)
    # Two inserts of one row, read as one message.
    prefix, _, span = last.headers[0][1].rpartition(b"/")
    start = int(span.partition(b"-")[0])
    mirror.send([last._replace(headers=[("tmq.source", b"%b/%d-%d" % (prefix, start, start + 2))])] * 2)
    mirror.write([30])
    (last,) = mirror.carry(1)
    # The same entry, read again with other boundaries.
    mirror.send([last._replace(headers=[("tmq.source", b"%b/%d-%d" % (prefix, start, start + 99))])])

    mirror.shows(verified=2, repeated=4, maybe_repeated=1)


def test_a_lost_overwrite_a_wrong_key_and_a_damaged_value_are_found(mirror):
    mirror.meters(format="json", fields={"site": "a"}, key=["site", "g", "tbname"])
    mirror.write(range(6))
    records = mirror.take(6)
    assert json.loads(records[0].key) == ["a", 1, "d1"]
    records[1] = records[1]._replace(key=b'["a",2,"d1"]')
    records[2] = records[2]._replace(value=records[2].value.replace(b'"site":"a"', b'"site":"b"'))
    records[3] = records[3]._replace(value=records[3].value[:-1])
    mirror.send(records)
    mirror.execute(f"INSERT INTO d1 (ts, v) VALUES ({T0 + 4}, NULL)")

    report = mirror.shows(verified=2, different=3, missing=1, unreadable=1)

    assert [example["fields"] for example in finding(report, "different")["examples"]] == [
        [{"name": "(key)", "expected": ["a", 1, "d1"], "found": '["a",2,"d1"]'}],
        [{"name": "site", "expected": "a", "found": "b"}],
        [{"name": "v", "expected": None, "found": 4}],
    ]
    assert report["unreadable_examples"] == [
        f"{mirror.kafka_topic}, partition 0, offset 3: it is neither Avro nor a JSON object"
    ]


def test_a_mapping_that_never_ran_lacks_every_row(mirror):
    mirror.meters()
    mirror.write(range(3), "`it's a;b`")

    report = mirror.shows(missing=3)

    assert "--table 'it'\"'\"'s a;b'" in report["repair"]
    assert "not running" in report["notes"][0]
