import pytest

from tests.cli.site import nowhere
from tests.support.waiting import eventually


@pytest.mark.parametrize("kind", ["database", "query"])
def test_it_shows_what_a_run_then_writes(site, kind):
    table = f"{site.database}.odd"
    site.tdengine.execute(
        f"CREATE STABLE {table} (ts TIMESTAMP, `a b` DECIMAL(10, 2), big BIGINT UNSIGNED, raw VARBINARY(8), "
        "note NCHAR(20)) TAGS (place VARCHAR(8))",
        f"INSERT INTO {site.database}.o1 USING {table} TAGS ('[red]') "
        "VALUES (1700000000000, 1.50, 18446744073709551615, '\\x00ff', '温度')",
    )
    definition = f"DATABASE {site.database}" if kind == "database" else f"SELECT tbname, * FROM {table}"
    site.configure({"tmq_topic": site.tdengine.topic(definition), "fields": {"site": "a"}})

    shown = site("preview", "m", "--json").json
    (record,) = shown["records"]
    assert (record["topic"], record["key"]) == (site.name, "o1")
    assert (
        record["value"].items()
        >= {
            "ts": 1700000000000,
            "a_x0020_b": "1.50",
            "big": "18446744073709551615",
            "raw": "AP8=",
            "note": "温度",
            "site": "a",
        }.items()
    )
    text = site("preview", "m").out
    assert '"place": "[red]"' in text
    assert "decimal(10, 2) or null" in text
    assert site.traces() == []

    site.run()
    (written,) = eventually(lambda: site.reader.read(site.name, settled=False))
    assert written.schema == shown["schemas"][-1]["schema"]
    assert site("preview", "m", "--json", "--rows", 0).json["schemas"][-1]["published"]


def test_it_gives_as_many_rows_as_asked_without_a_registry_in_reach(site):
    site.write(3)
    site.configure(schema_registry={"url": nowhere()})
    shown = site("preview", "m", "--rows", 20, "--json").json
    assert len({(r["key"], r["value"]["ts"]) for r in shown["records"]}) == 20
    assert "empty Kafka" in shown["notes"][0]


def test_an_expired_wal_leaves_stored_rows_to_show(simulated_site):
    site = simulated_site
    site.configure({"format": "json"})
    assert site("preview", "m", "--json").json["notes"] == ["No rows were found in the WAL."]
    site.write(1)
    site.tdengine.expire_wal(site.database)
    shown = site("preview", "m", "--json").json
    assert [record["headers"]["tmq.backfill"] for record in shown["records"]] == ["true"] * 5
    assert "start: history" in shown["notes"][0]


def test_a_fault_of_the_mapping_is_an_error(site):
    site.configure({"key": ["colour"]})
    assert "`key` names 'colour'" in site("preview", "m", code=1).err
