"""TDengine for tests: the server at TDENGINE_URL if that is set, and else the simulator."""

import os
import time
import uuid
import zlib
from contextlib import closing, contextmanager, suppress
from functools import cached_property

import pytest

from bridge.config.tdengine import TDengineSettings
from bridge.devstack.admin import Admin
from bridge.devstack.simulator import Model, Simulator
from bridge.devstack.simulator.dialects import DIALECTS
from bridge.errors import RetryError
from bridge.tdengine.catalog import Catalog
from bridge.tdengine.connect import open_catalog, open_source
from bridge.tdengine.socket import Socket
from bridge.tdengine.sql import identifier
from tests.support.waiting import eventually

REAL_URL = os.environ.get("TDENGINE_URL")
SIMULATED_VERSION = os.environ.get("TDENGINE_SIMULATED", "3.3.7")


def unique(prefix):
    return f"{prefix}{uuid.uuid4().hex[:10]}"


class TDengine:
    """One test's use of a server. With a model and no URL, nothing goes through a socket."""

    def __init__(self, url=None, sim=None, server=None):
        self.url = url
        self.sim = sim
        self.server = server
        self.real = sim is None
        self._admin = Admin(url) if self.real else sim.connection()
        self._databases = []
        self._opened = []

    def execute(self, *statements):
        for sql in statements:
            is_parallel = self.real and "PYTEST_XDIST_WORKER" in os.environ
            if is_parallel and " FORCE " in sql and self.dialect.forces_all_consumers_out:
                pytest.skip("On this version it would evict other tests' consumers. Run it with -n 0")
            self._admin.execute(sql)

    def database(self, vgroups=1, precision="ms", name=None, **options):
        """A new database, which becomes the current one."""
        name = name or unique("db")
        self._databases.append(name)
        quoted = identifier(name)
        options = {"vgroups": vgroups, "precision": f"'{precision}'", "buffer": 16} | options
        self.execute(
            f"CREATE DATABASE {quoted} " + " ".join(f"{k} {v}" for k, v in options.items()), f"USE {quoted}"
        )
        return name

    def topic(self, definition, with_meta=False):
        """`definition` is what follows AS: `STABLE m`, `DATABASE d` or `SELECT ...`."""
        name = unique("topic")
        self.execute(f"CREATE TOPIC {name} {'WITH META ' * with_meta}AS {definition}")
        return name

    def settings(self, **changes):
        return TDengineSettings(**{"url": self.url, "session_timeout_s": 6} | changes)

    def source(self, topic, group="g", **settings):
        """A `Source` that is closed after the test."""
        if self.url:
            source = open_source(self.settings(**settings), topic, group)
        else:
            source = self.sim.subscribe(topic, group)
        self._opened.append(source)
        return source

    def catalog(self):
        """A `Catalog` that is closed after the test."""
        catalog = open_catalog(self.settings()) if self.url else Catalog(self.sim.connect)
        self._opened.append(catalog)
        return catalog

    @cached_property
    def dialect(self):
        """How this server behaves: for a real one, as the simulator would stand for it."""
        if not self.real:
            return self.sim.dialect
        series = ".".join(map(str, self.catalog().dialect().numbers[:3]))
        return DIALECTS.get(series, DIALECTS["3.4.3"])

    def vgroups(self, database):
        """Each table's vgroup."""
        sql = f"SELECT table_name, vgroup_id FROM information_schema.ins_tables WHERE db_name = '{database}'"
        return dict(self.catalog().rows(sql))

    def commit(self, topic, group, offsets):
        """Commit an offset for each vgroup, as an earlier consumer would. The group must have no member."""
        if not self.real:
            for vgroup, offset in offsets.items():
                self.sim.commit(topic, group, vgroup, offset)
        elif self.settings().native:
            _commit_natively(self.settings(), topic, group, offsets)
        else:
            with closing(Socket(self.settings(), self.settings().url, "/rest/tmq")) as socket:
                socket.call("subscribe", user="root", password="taosdata", topics=[topic], group_id=group)
                socket.call("assignment", topic=topic)
                for vgroup, offset in offsets.items():
                    socket.call("commit_offset", topic=topic, vgroup_id=vgroup, offset=offset)
                socket.call("unsubscribe")

    def expire_wal(self, database):
        """Remove from every vgroup's WAL all that has been written so far. What follows is kept."""
        if not self.real:
            self.sim.expire_wal(database)
            return
        catalog, topic = self.catalog(), self.topic(f"DATABASE {database}")
        retention_s = catalog.topic(topic).wal_retention_s
        # It never polls, so each `assignment` asks the vnodes.
        with closing(open_source(self.settings(session_timeout_s=120), topic, "expiry")) as watcher:
            ends = {vgroup: wal.end for vgroup, wal in watcher.assignment().items()}
            self.execute(f"ALTER DATABASE {database} WAL_RETENTION_PERIOD 1")

            def expired():
                # Only a flush that has something to write removes old files. This shows in no data topic.
                self.execute(
                    f"CREATE STABLE {database}.expiry (ts TIMESTAMP, v INT) TAGS (g INT)",
                    f"DROP STABLE {database}.expiry",
                    f"FLUSH DATABASE {database}",
                )
                time.sleep(0.5)  # Paces the flushes: each leaves a file that must age in turn.
                return all(wal.begin >= ends[vgroup] for vgroup, wal in watcher.assignment().items())

            eventually(expired)
        self.execute(f"ALTER DATABASE {database} WAL_RETENTION_PERIOD {retention_s}")
        self._admin.drop_topic(topic)

    def close(self):
        for opened in self._opened:
            opened.close()
        if not self.real:
            return
        with closing(self._admin), closing(open_catalog(self.settings())) as catalog:
            for topic, database in catalog.rows(
                "SELECT topic_name, db_name FROM information_schema.ins_topics"
            ):
                if database in self._databases:
                    _evict_bridges(catalog, topic)
                    self._admin.drop_topic(topic)
            for database in self._databases:
                self.execute(f"DROP DATABASE IF EXISTS {identifier(database)}")


def _evict_bridges(catalog, topic):
    """Saves the wait for killed ones. Only their groups' names are unique, and 3.3.6 evicts by name alone."""
    for group, has_member in catalog.groups(topic).items():
        if has_member and "." in group:
            with suppress(RetryError):
                catalog.drop_group(topic, group, force=True)


def _commit_natively(settings, topic, group, offsets):
    # taospy loads libtaos on import.
    from taos.tmq import Consumer, TopicPartition

    host, port = settings.url.removeprefix("taos://").split(":")
    config = {
        "group.id": group,
        "enable.auto.commit": "false",
        "td.connect.ip": host,
        "td.connect.port": port,
    }
    with closing(Consumer(config)) as consumer:
        consumer.subscribe([topic])
        consumer.assignment()
        consumer.commit(offsets=[TopicPartition(topic, vgroup, offset) for vgroup, offset in offsets.items()])


def pytest_configure(config):
    config.addinivalue_line("markers", "dialect(**features): holds only for the versions with these features")


def versions_for(node):
    """Those of the simulator that the test's `dialect` marks allow."""
    return [version for version, dialect in DIALECTS.items() if _fits(node, dialect)]


def _fits(node, dialect):
    marks = node.iter_markers("dialect")
    return all(getattr(dialect, name) == value for mark in marks for name, value in mark.kwargs.items())


@contextmanager
def open_tdengine(kind, request, version=None):
    """`kind` is "real", "socket" or "model". A test always gets the same seed."""
    if kind == "real":
        with closing(TDengine(REAL_URL)) as tdengine:
            if request.node.get_closest_marker("dialect") and not _fits(request.node, tdengine.dialect):
                pytest.skip("It is about another version of TDengine")
            yield tdengine
        return
    allowed = versions_for(request.node)
    version = version or (SIMULATED_VERSION if SIMULATED_VERSION in allowed else allowed[-1])
    model = Model(seed=zlib.crc32(request.node.nodeid.encode()), dialect=DIALECTS[version])
    if kind == "socket":
        with Simulator(model) as server, closing(TDengine(server.url, model, server)) as tdengine:
            yield tdengine
    else:
        with closing(TDengine(sim=model)) as tdengine:
            yield tdengine


@pytest.fixture
def tdengine(request):
    with open_tdengine("real" if REAL_URL else "socket", request) as tdengine:
        yield tdengine


@pytest.fixture
def simulator(request):
    """Always simulated, for faults that a real server cannot be made to show. `.server` is the socket."""
    with open_tdengine("socket", request) as tdengine:
        yield tdengine
