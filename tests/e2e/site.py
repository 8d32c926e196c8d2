"""One test's installation: a configuration, its bridge processes, and what a reader sees of them."""

import json
import signal
import time
from datetime import datetime

from bridge.devstack.bridge_process import BridgeProcess, command, write_config
from bridge.devstack.meters import Meters
from bridge.devstack.reader import Reader
from tests.support.waiting import eventually


def arrives(condition):
    """`eventually`, for a condition that reads Kafka: a consumer every 50 ms would starve the bridge."""
    return eventually(lambda: condition() or time.sleep(0.2))


class Bridge(BridgeProcess):
    @property
    def output(self):
        return self.log.read_text()

    def status(self):
        code, body = self.get("/status")
        return json.loads(body) if code == 200 else {}

    def reaches(self, state, mapping="m", saying=""):
        """Waits for a state of which a reason has these words, and returns the mapping's status."""

        def reached():
            assert self.process.running, "the bridge has exited"
            status = self.mappings().get(mapping, {})
            reasons = [status.get("reason") or "", *(each["reason"] for each in status.get("troubles", ()))]
            return status.get("state") == state and any(saying in each for each in reasons) and status

        return eventually(reached)

    def logs(self, text):
        eventually(lambda: text in self.output)

    def owned(self, mapping="m"):
        """The vgroups that it mirrors now."""
        vgroups = self.mappings().get(mapping, {}).get("vgroups", ())
        return {vgroup["vgroup"] for vgroup in vgroups if vgroup["state"] == "running"}

    def signal(self, number):
        self.process.send_signal(number)


class Site:
    def __init__(self, name, folder, tdengine, kafka, redis):
        self.name = name
        self.path = folder / "bridge.yaml"
        self.tdengine = tdengine
        self.redis = redis
        self.bridges = []
        self.reader = Reader(kafka.admin_properties, name=name)
        self.config = {
            "name": name,
            "tdengine": {"url": tdengine.url, "session_timeout_s": 6},
            "kafka": {"bootstrap_servers": kafka.bootstrap_servers},
            "redis": {"url": redis.url},
            "mappings": [],
        }
        self.checkpoint_topic = f"tmq-bridge.{name}.checkpoints"
        self.dead_letter_topic = f"tmq-bridge.{name}.dead-letters"

    def use_kafka(self, kafka):
        self.config["kafka"]["bootstrap_servers"] = kafka.bootstrap_servers
        self.reader = Reader(kafka.admin_properties, name=self.name)

    def use_registry(self, registry, kafka):
        self.config["schema_registry"] = {"url": registry.url}
        self.reader = Reader(kafka.admin_properties, registry.client())

    def map(self, name, tmq_topic, **settings):
        """Adds a mapping, and returns its settings, which a test may change."""
        mapping = {"name": name, "tmq_topic": tmq_topic, "kafka_topic": f"{self.name}.{name}"} | settings
        self.config["mappings"].append(mapping)
        return mapping

    def feed(self, name="m", vgroups=1, tables=4, **settings):
        """Meters in a new database, and a mapping for them."""
        meters = Meters(self.tdengine.database(vgroups), tables)
        meters.create(self.tdengine.execute)
        return Feed(self, meters, self.map(name, self.tdengine.topic("STABLE meters"), **settings))

    def save(self):
        return write_config(self.path, self.config)

    def start(self, *flags, env=None, path=None):
        self.bridges.append(Bridge(path or self.save(), *flags, env=env))
        return self.bridges[-1]

    def reload(self, bridge):
        """Returns once the bridge has applied the configuration, and its status is that of the new one."""
        eventually(bridge.status)
        before = bridge.output.count("is reloaded")
        self.save()
        bridge.signal(signal.SIGHUP)
        eventually(lambda: bridge.output.count("is reloaded") > before)
        line = [line for line in bridge.output.splitlines() if "is reloaded" in line][-1]
        logged_at = datetime.fromisoformat(line.split()[0]).timestamp()
        eventually(lambda: bridge.status().get("time", 0) >= logged_at)

    def command(self, *arguments):
        done = command(self.path, *arguments)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def read(self, *topics):
        return self.reader.read(*topics, settled=False)

    def records(self, count, *topics):
        """Waits for this many, and fails if there are more."""
        arrives(lambda: sum(1 for _ in self.reader.messages(*topics, settled=False)) >= count)
        records = self.read(*topics)
        assert len(records) == count
        return records

    def checkpoints(self, mapping="m"):
        """Kafka's last for each vgroup."""
        topic = self.config["kafka"].get("checkpoint_topic", self.checkpoint_topic)
        keyed = ((record.key.decode().rpartition("/"), record.value) for record in self.read(topic))
        return {int(vgroup): value for (name, _, vgroup), value in keyed if name == mapping}


class Feed:
    """A workload, and the mapping that mirrors it."""

    def __init__(self, site, meters, mapping):
        self.meters = meters
        self.mapping = mapping
        self._site = site

    @property
    def topic(self):
        return self.mapping["kafka_topic"]

    @property
    def redis_key(self):
        return f"tmq-bridge:offset:{self.mapping['tmq_topic']}:{self._site.name}.{self.mapping['name']}"

    def also(self, name, **settings):
        """Another mapping of the same rows."""
        return Feed(self._site, self.meters, self._site.map(name, self.mapping["tmq_topic"], **settings))

    def write(self, rows=5, tables=None):
        self.meters.write(self._site.tdengine.execute, rows, tables)

    def verdict(self):
        return self.meters.judge(self._site.read(self.topic))

    def is_mirrored(self, lost=0):
        """Waits for the rows written so far."""
        verdict = arrives(lambda: (now := self.verdict()).lost <= lost and now)
        assert (verdict.lost, verdict.repeated, verdict.altered, verdict.out_of_order) == (lost, 0, 0, 0)
        assert verdict.mirrored == verdict.written - lost > 0

    def flows(self, lost=0):
        """New rows arrive. A vgroup keeps its order, so any repeat of older ones has shown by then."""
        self.write()
        self.is_mirrored(lost)

    def kafka_offsets(self):
        checkpoints = self._site.checkpoints(self.mapping["name"])
        return {vgroup: checkpoint["offset"] for vgroup, checkpoint in checkpoints.items()}

    def redis_offsets(self):
        with self._site.redis.client() as client:
            return {int(vgroup): int(offset) for vgroup, offset in client.hgetall(self.redis_key).items()}

    def redis_catches_up(self):
        arrives(lambda: self.redis_offsets() == self.kafka_offsets() != {})
