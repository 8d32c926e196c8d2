"""A consumer that applies a whole process's rows and events has what TDengine has."""

import json
from dataclasses import replace

import pytest

from tests.e2e.site import arrives

T0 = 1_700_000_000_000
FARMS = {"n1": "north", "n2": "north", "s1": "south"}


class Farms:
    """Three tables of 100 rows each, in which every tenth value is over 250."""

    def __init__(self, site):
        self.site = site
        self.database = site.tdengine.database(vgroups=2)
        self.rows, self.events = f"{site.name}.rows", f"{site.name}.events"
        mapping = {"name": "m", "database": self.database, "start": "earliest", "format": "json"}
        site.config["mappings"] = [mapping | {"kafka_topic": self.rows, "meta_topic": self.events}]
        values = " ".join(f"({T0 + at}, {300 if at % 10 == 5 else at})" for at in range(100))
        site.tdengine.execute(
            "CREATE STABLE m (ts TIMESTAMP, v INT) TAGS (farm VARCHAR(8))",
            *(
                f"INSERT INTO {table} USING m TAGS ('{farm}') VALUES {values}"
                for table, farm in FARMS.items()
            ),
        )

    def deletes(self):
        return [record.value for record in self.site.read(self.events) if "delete" in record.value["kind"]]

    def verified(self):
        report = json.loads(self.site.command("verify", "m", "--json"))
        return report["result"], report["verified"], report["deleted"]


def test_a_delete_by_tag_names_only_its_table(site):
    farms = Farms(site)
    site.start()
    site.records(300, farms.rows)

    site.tdengine.execute("DELETE FROM m WHERE farm = 'west'", "DELETE FROM m WHERE farm = 'south'")

    (event,) = arrives(farms.deletes)
    names = ("kind", "table", "table_type", "stable", "from_time", "to_time")
    assert [event[name] for name in names] == ["delete", "s1", "child", "m", str(T0), str(T0 + 99)]
    assert farms.verified() == ("match", 200, 100)
    assert len(site.read(farms.rows)) == 300


@pytest.mark.dialect(deletes_by_value="row by row")
def test_the_rows_that_an_inexact_delete_has_left_are_sent_again(simulated_site):
    site, model = simulated_site, simulated_site.tdengine.sim
    model.dialect = replace(model.dialect, deletes_by_value="in one entry")
    farms = Farms(site)
    site.start()
    site.records(300, farms.rows)

    site.tdengine.execute("DELETE FROM m WHERE farm = 'south' AND v > 250")

    kept = [at for at in range(5, 96) if at % 10 != 5]
    again = [
        record for record in site.records(300 + len(kept), farms.rows) if "tmq.backfill" in record.headers
    ]
    assert sorted((record.value["tbname"], record.value["v"]) for record in again) == [
        ("s1", v) for v in kept
    ]
    (event,) = farms.deletes()
    names = ("kind", "table", "from_time", "to_time")
    assert [event[name] for name in names] == ["inexact_delete", "s1", str(T0 + 5), str(T0 + 95)]
    assert farms.verified() == ("match", 290, 10)
