"""The bridge may put one range of the WAL together from several readings, table by table."""

from tests.verify.mirror import T0


def within(record, start, end):
    prefix = dict(record.headers)["tmq.source"].rpartition(b"/")[0]
    return record._replace(headers=[("tmq.source", b"%b/%d-%d" % (prefix, start, end))])


def range_of(record):
    source = dict(record.headers)["tmq.source"]
    return map(int, (source if isinstance(source, str) else source.decode()).rpartition("/")[2].split("-"))


def test_ranges_may_overlap_and_go_back_between_tables_but_not_within_one(mirror):
    mirror.meters()
    records = []
    # The second row of each table writes its first one again, unchanged.
    for table in ("a", "a", "b", "b"):
        mirror.write([1], table)
        records += mirror.take(1)
    first_a, second_a, first_b, second_b = records
    mirror.send([within(first_a, 0, 50), within(second_a, 50, 90)])
    mirror.send([within(first_b, 10, 30), within(second_b, 30, 90)])
    mirror.shows(verified=2)

    mirror.send([within(second_b, 60, 90)])
    mirror.shows(verified=1, repeated=1)


def test_a_delete_covers_the_rows_that_another_reading_found_just_before_it(mirror, name):
    mirror.meters("DATABASE {database}", with_meta=True, meta_topic=f"{name}.events", format="json")
    mirror.write([1], "hidden")
    row = mirror.take(1)[-1]
    mirror.execute(f"DELETE FROM hidden WHERE ts = {T0 + 1}")
    mirror.write([1], "other")
    delete, *rest = mirror.take(1)
    assert b'"kind":"delete"' in delete.value
    # A reading that does not see the insert reports the delete with a range that starts before it.
    (start, _), (reported, end) = range_of(row), range_of(delete)
    value = delete.value.replace(b'"offset":"%d"' % reported, b'"offset":"%d"' % start)
    prefix = dict(row.headers)["tmq.source"].rpartition(b"/")[0]
    early = delete._replace(value=value, headers=[("tmq.source", b"%b/%d-%d" % (prefix, start, end))])
    mirror.send([row, early, *rest])

    mirror.shows(verified=1, deleted=1)
