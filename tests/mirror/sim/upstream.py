"""One process's view of the simulated TDengine."""

from bridge.errors import RetryError
from bridge.tdengine.cuts import QuerySource
from tests.mirror.sim.plant import GROUP

SESSION_TIMEOUT_S = 1.5


class FakeUpstream:
    def __init__(self, plant, process):
        self._plant = plant
        self._process = process

    def topic(self):
        self._process.at("tmq.topic")
        if not self._plant.model.running:
            raise RetryError("TDengine is unreachable")
        return self._plant.topic

    def join(self, topic, route):
        self._process.at("tmq.subscribe")
        source = self._plant.model.subscribe("readings", GROUP, session_timeout_s=SESSION_TIMEOUT_S)
        self._process.source = source
        if topic.kind == "query":
            source.consumer.instant = False
            source = QuerySource(source, self._plant.model.max_rows)
        return YieldingSource(source, self._process)

    def drop_group(self, topic, route):
        self._process.at("tmq.drop_group")
        self._plant.drop_group()


class YieldingSource:
    def __init__(self, source, process):
        self._source = source
        self._process = process
        self._scheduler = process.scheduler

    def poll(self, timeout_s):
        self._process.at("tmq.poll")
        message = None
        if self._scheduler.now >= self._process.deaf_until:
            message = self._source.poll(0)
        else:
            self._process.source.consumer.send()
        if message is None:
            self._scheduler.sleep(timeout_s)
        else:
            self._process.at("tmq.message", (message.vgroup, message.start, message.end))
        return message

    def assignment(self):
        self._process.at("tmq.assignment")
        return self._noted(self._source.assignment())

    def positions(self, vgroups):
        self._process.at("tmq.positions")
        return self._noted(self._source.positions(vgroups))

    def seek(self, vgroup, offset):
        self._process.at("tmq.seek", (vgroup, offset))
        moved = self._source.seek(vgroup, offset)
        self._process.at("tmq.sought", moved)
        return moved

    def committed(self, vgroups):
        self._process.at("tmq.committed")
        return self._source.committed(vgroups)

    def close(self):
        self._process.at("tmq.close")
        self._source.close()
        self._process.source = None

    def _noted(self, answer):
        if self._scheduler.trace is not None:
            self._scheduler.note(self._process.name, f"  = {answer}")
        return answer
