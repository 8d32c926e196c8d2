"""A database whose mirror is audited every second, and the comparison of Kafka with its stored rows."""

import time
from collections import Counter
from contextlib import contextmanager

from bridge.devstack.simulator.losses import losing
from tests.support.waiting import eventually

OLD = 1_700_000_000_000


class Plant:
    def __init__(self, site, vgroups=2):
        self.site = site
        self.sql = site.tdengine.execute
        self.database = site.tdengine.database(vgroups)
        self.vgroups = vgroups
        self.catalog = site.tdengine.catalog()
        self.recent = (int(time.time()) - 180) * 1000
        """A timestamp that every pass covers for some minutes."""
        self.sql("CREATE STABLE m (ts TIMESTAMP, v INT, note VARCHAR(16)) TAGS (g INT)")
        self.mapping = {
            "name": "m",
            "database": self.database,
            "kafka_topic": f"{site.name}.rows",
            "audit": {"interval_s": 1},
        }
        site.config["mappings"].append(self.mapping)
        self.bridge = None

    def read_topic(self, definition):
        del self.mapping["database"]
        self.mapping["tmq_topic"] = self.site.tdengine.topic(definition)

    def start(self):
        self.bridge = self.site.start()
        self.passes()

    def insert(self, table, *times, v=0, g=1):
        values = " ".join(f"({at}, {v}, 'n{v}')" for at in times)
        self.sql(f"INSERT INTO {table} USING m TAGS ({g}) VALUES {values}")

    @contextmanager
    def losing(self, chosen=lambda _table, _time: True):
        with losing(self.site.tdengine.sim, self.database, chosen):
            yield

    def make_tables_old(self):
        sim = self.site.tdengine.sim
        with sim.locked():
            for table in sim.database(self.database).tables.values():
                table.created_ms -= 86_400_000

    def audits(self):
        return [vgroup["audit"] for vgroup in self.bridge.vgroups()]

    def passes(self, mark="passed_at"):
        """Waits until each vgroup has had a whole pass since now."""
        now = time.time()
        eventually(lambda: sum((audit[mark] or 0) > now for audit in self.audits()) == self.vgroups, 40)

    def sweeps(self):
        """The first sweep to end may have begun earlier."""
        self.passes("swept_at")
        self.passes("swept_at")

    def found(self, count):
        return sum(audit[count] for audit in self.audits())

    def records(self):
        return self.site.read(self.mapping["kafka_topic"])

    def mirrored(self):
        return Counter((r.value["tbname"], r.value["ts"], r.value.get("v")) for r in self.records())

    def stored(self, where=""):
        return Counter(
            self.catalog.rows(f"SELECT tbname, CAST(ts AS BIGINT), v FROM {self.database}.m {where}")
        )

    def repairs(self):
        marked = (record for record in self.records() if "tmq.repair" in record.headers)
        return sorted((r.value["tbname"], r.value["ts"], r.headers["tmq.repair"]) for r in marked)
