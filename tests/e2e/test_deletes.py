"""A consumer that applies a whole process's rows and events has what TDengine has."""

import json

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
