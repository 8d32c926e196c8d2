"""A database of meters, a configuration for it, and an operator at a terminal."""

import io
import json
import sys
from contextlib import ExitStack
from dataclasses import dataclass

import pytest

from bridge.cli.main import main
from bridge.devstack.bridge_process import BridgeProcess, command, write_config
from bridge.devstack.meters import Meters
from bridge.devstack.process import free_port
from tests.support.kafka_admin import alter_topic, delete_topic
from tests.support.waiting import eventually

TABLES = 8


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Terminal:
    """Runs a command in this process, which spares each a second of imports."""

    def __init__(self, monkeypatch, capsys):
        self._monkeypatch = monkeypatch
        self._capsys = capsys

    def __call__(self, *arguments, code=0, answer=""):
        self._monkeypatch.setattr(sys, "argv", ["tmq-bridge", *map(str, arguments)])
        self._monkeypatch.setattr(sys, "stdin", io.StringIO(answer))
        self._capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        outcome = Outcome(ended.value.code, *self._capsys.readouterr())
        assert code in (None, outcome.code), outcome.out + outcome.err
        return outcome


def nowhere():
    """A loopback address at which nothing listens."""
    return f"127.0.0.1:{free_port()}"


class Site(ExitStack):
    """Its one mapping is `m`, from a supertable of two vgroups to the Kafka topic `name`."""

    def __init__(self, tdengine, kafka, redis, reader, name, folder, terminal):
        super().__init__()
        self.tdengine, self.kafka, self.reader, self.name = tdengine, kafka, reader, name
        self.redis = redis.client()
        self.path = folder / "bridge.yaml"
        self._terminal = terminal
        # A table's vgroup depends on the database's random name, which now and then leaves a vgroup empty.
        self.vgroups = []
        while len(self.vgroups) < 2:
            self.database = tdengine.database(vgroups=2)
            self.fill()
        self.config = {
            "name": name,
            "tdengine": {"url": tdengine.url, "session_timeout_s": 6},
            "kafka": {"bootstrap_servers": kafka.bootstrap_servers},
            "redis": {"url": redis.url},
            "mappings": [{"name": "m", "tmq_topic": self.topic, "kafka_topic": name}],
        }
        self.configure()

    def __call__(self, *arguments, **options):
        return self._terminal(*arguments, "-c", self.path, **options)

    def fill(self):
        """Makes the tables and the topic in `database`."""
        self.meters = Meters(self.database, TABLES)
        self.meters.create(self.tdengine.execute)
        self.topic = self.tdengine.topic(f"STABLE {self.database}.meters")
        self.vgroup_of = self.tdengine.vgroups(self.database)
        self.vgroups = sorted(set(self.vgroup_of.values()))

    def configure(self, mapping=None, **sections):
        self.config["mappings"][0] |= mapping or {}
        self.config |= sections
        write_config(self.path, self.config)

    def verify(self, code=0):
        """In a process of its own: TDengine's connector holds the GIL, and would starve the simulator."""
        done = command(self.path, "verify", "m", "--json")
        assert done.returncode == code, done.stdout + done.stderr
        return Outcome(done.returncode, done.stdout, done.stderr)

    def command(self, *arguments):
        """In a process of its own."""
        return command(self.path, *arguments)

    def map_database(self):
        self.configure({"database": self.database, "tmq_topic": None})

    def create_own_topics(self):
        self.tdengine.execute(*self("check", "--requirements", "--json").json["tdengine_statements"])

    def own_topics(self):
        return own_topics(self.tdengine, self.database)

    def groups(self, topic):
        return sorted(self.tdengine.catalog().groups(topic))

    def write(self, rows):
        self.meters.write(self.tdengine.execute, rows)

    def run(self):
        return self.enter_context(BridgeProcess(self.path))

    def mirrored(self, count=None):
        """The verdict once Kafka has this many records, by default as many as were written."""
        wanted = self.meters.written if count is None else count
        eventually(lambda: len(self.reader.read(self.name, settled=False)) >= wanted)
        return self.verdict()

    def verdict(self):
        return self.meters.judge(self.reader.read(self.name))

    def positions(self):
        """From the hash that operators read."""
        key = f"tmq-bridge:offset:{self.topic}:{self.name}.m"
        return {int(vgroup): int(offset) for vgroup, offset in self.redis.hgetall(key).items()}

    def shown(self):
        (mapping,) = self("offsets", "show", "m", "--json").json["mappings"]
        return {vgroup["vgroup"]: vgroup for vgroup in mapping["vgroups"]}

    def set_topic(self, topic, key, value):
        alter_topic(self.kafka, topic, key, value)

    def drop_checkpoints(self):
        delete_topic(self.kafka, f"tmq-bridge.{self.name}.checkpoints")

    def traces(self):
        """Its topics in Kafka and its keys in Redis."""
        return [topic for topic in self.reader.topics() if self.name in topic] + self.redis.keys(
            f"*{self.name}*"
        )


def own_topics(tdengine, database):
    """The TMQ topics that the bridge has made for it."""
    topics = tdengine.catalog().system("ins_topics", ["topic_name"], db_name=database)
    return sorted(name for (name,) in topics if name.startswith("tmq_bridge_"))


def found(outcome, result):
    """The texts of `check --json` that have this result."""
    return {(f["subject"], f["test"]): f["text"] for f in outcome.json["findings"] if f["result"] == result}


def await_state(bridge, state):
    """Until both vgroups are in it."""
    eventually(lambda: [vgroup["state"] for vgroup in bridge.vgroups()] == [state] * 2)
