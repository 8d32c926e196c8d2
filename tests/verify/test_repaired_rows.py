"""Records with the header `tmq.repair` have no WAL range, and come in no order."""

from tests.verify.mirror import T0, finding


def as_repair(record, cause=b"missing"):
    source = dict(record.headers)["tmq.source"].rpartition(b"/")[0] + b"/history"
    return record._replace(headers=[("tmq.source", source), ("tmq.repair", cause)])


def test_a_repair_is_a_repeat_only_if_it_changes_nothing(mirror):
    mirror.meters()
    tables = ["late", "restored", "rekeyed", "twice", "needless", "needless_different", "overtaken"]
    first = {}
    for table in tables:
        mirror.write([1], table)
        (first[table],) = mirror.take(1)
    mirror.write([2], "late")
    mirror.write([1], "restored", "5, 'between'")
    mirror.send([*mirror.take(2)[:1], as_repair(first["late"])])
    mirror.write([1], "restored")
    mirror.take(1)
    between = first["restored"]._replace(value=first["restored"].value.replace(b"s1", b"xx"))
    mirror.send([as_repair(first["restored"]), between, as_repair(first["restored"], b"different")])
    mirror.send([first["rekeyed"]._replace(key=b"wrong"), as_repair(first["rekeyed"], b"different")])
    mirror.send([as_repair(first["twice"])] * 2)
    mirror.send([first["needless"], as_repair(first["needless"])])
    mirror.send([first["needless_different"], as_repair(first["needless_different"], b"different")])
    mirror.send([as_repair(first["overtaken"]), first["overtaken"]])

    report = mirror.shows("--append-only", verified=4, repeated=3, maybe_repeated=1)

    assert [t["table"] for t in finding(report, "repeated")["tables"]] == [
        "needless",
        "needless_different",
        "twice",
    ]


def test_a_row_that_was_deleted_and_written_again_may_be_repaired(mirror, name):
    mirror.meters("DATABASE {database}", with_meta=True, meta_topic=f"{name}.events")
    mirror.write([1])
    mirror.carry(1)
    mirror.execute(f"DELETE FROM d1 WHERE ts = {T0 + 1}")
    mirror.write([1])
    *events, lost = mirror.take(1)
    mirror.send([*events, as_repair(lost)])

    mirror.shows(verified=1)


def test_the_audits_reports_of_surplus_records_excuse_nothing(mirror, name):
    mirror.meters("DATABASE {database}", with_meta=True, meta_topic=f"{name}.events")
    mirror.write([1, 2])
    mirror.carry(2)
    mirror.execute(f"DELETE FROM d1 WHERE ts = {T0 + 1}")
    mirror.report_surplus("d1", [T0 + 1])

    mirror.shows(verified=1, extra=1)
