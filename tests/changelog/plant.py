"""A database that is mirrored as a changelog, and the comparison of a copy with its stored rows."""

import json
import time

from bridge.devstack.bridge_process import command
from tests.audit.inline import Inline
from tests.records.support import METERS
from tests.support.copy import Copy, stored_rows
from tests.support.waiting import eventually

PAIRS = "CREATE STABLE m (ts TIMESTAMP, k INT PRIMARY KEY, v INT) TAGS (g INT)"


class InlineChangelog(Inline):
    def __init__(self, server, table=METERS, **settings):
        super().__init__(server, table, changelog=True, on_gap="backfill", **settings)

    def catch_up(self):
        self.read()
        self.repair_holes()

    def compare_tables(self):
        self.worker.state.pending.compare_tables(time.monotonic())
        self.repair_holes()

    @property
    def changes(self):
        return [record for record in self.records if record.topic == "rows"]

    @property
    def deletes(self):
        found = (record.value for record in self.changes if record.value["_op"] == "delete")
        return [(value["tbname"], value["ts"], value["_until"]) for value in found]

    @property
    def copy(self):
        return Copy.of(self.changes).rows()

    def is_exact(self):
        assert self.copy == stored_rows(self.server.catalog(), self.database)
        assert self.holes == []


class Plant:
    """Its bridge is a process, with real Kafka."""

    def __init__(self, site):
        self.site = site
        self.sql = site.tdengine.execute
        self.database = site.tdengine.database(vgroups=2)
        self.now = (int(time.time()) - 180) * 1000
        self.mapping = {
            "name": "m",
            "database": self.database,
            "kafka_topic": f"{site.name}.rows.{{stable}}",
            "changelog": True,
            "on_gap": "backfill",
            "topic": {"partitions": 3},
        }
        site.config["mappings"].append(self.mapping)

    def fill(self, stable="m", tables=6, rows=20):
        """Table number n has the tag n modulo 2."""
        self.sql(f"CREATE STABLE IF NOT EXISTS {stable} (ts TIMESTAMP, v INT, note VARCHAR(16)) TAGS (g INT)")
        values = " ".join(f"({self.now + at}, {at}, 'n{at}')" for at in range(rows))
        for n in range(tables):
            self.sql(f"INSERT INTO {stable}{n} USING {stable} TAGS ({n % 2}) VALUES {values}")

    def records(self):
        prefix = f"{self.site.name}.rows"
        return self.site.read(*(topic for topic in self.site.reader.topics() if topic.startswith(prefix)))

    def copy(self):
        return Copy.of(self.records()).rows()

    def stored(self):
        return stored_rows(self.site.tdengine.catalog(), self.database)

    def is_copied(self, rows):
        """Waits until the copy is exact. The stored rows must be so many."""
        stored = self.stored()
        assert len(stored) == rows

        def is_exact():
            time.sleep(0.2)
            try:
                return self.copy() == stored
            except AssertionError:
                # For a moment, two topics can have a table that has changed its supertable.
                return False

        eventually(is_exact)

    def command(self, *arguments):
        return command(self.site.save(), *arguments)

    def verify(self, *flags):
        done = self.command("verify", "m", "--json", *flags)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)
