"""One process's view of the simulated TDengine."""

from bridge.config.mapping import MappingSettings
from bridge.errors import NoOwnTopicsError, RetryError
from bridge.mirror.ports import Route
from bridge.tdengine.catalog import Catalog
from bridge.tdengine.cuts import QuerySource
from bridge.tdengine.unmirrored import unmirrored
from tests.mirror.sim.plant import GROUP

SESSION_TIMEOUT_S = 1.5


class FakeUpstream:
    def __init__(self, plant, process):
        self._plant = plant
        self._process = process
        self._catalog = Catalog(plant.model.connect)

    def topic(self):
        self._process.at("tmq.topic")
        if not self._plant.model.running:
            raise RetryError("TDengine at ws://plant is unreachable")
        return self._plant.topic

    def route(self, topic):
        if not self._plant.has_own_topics:
            raise NoOwnTopicsError("It cannot read without its own topics.")
        return Route("readings" if topic.kind == "query" else "all_rows", "changes")

    def join(self, topic, route):
        self._process.at("tmq.subscribe")
        self._process.source = source = self._subscribe(route.changes, GROUP)
        return self._yielding(source, False, lambda: setattr(self._process, "source", None))

    def open_private(self, topic, route, entry_by_entry):
        plant, process = self._plant, self._process
        # The group comes to be at some time during the call.
        process.at("tmq.private")
        process.scheduler.sleep(plant.new_group_s * process.scheduler.chance.random())
        group = f"{GROUP}.{next(plant.private_groups)}"
        source = self._subscribe(route.rows, group, entry_by_entry=entry_by_entry)
        process.at("tmq.made")
        process.scheduler.sleep(plant.new_group_s / 4)
        private = self._yielding(source, topic.kind == "query", lambda: None)

        def drop_group():
            process.at("tmq.drop_private")
            plant.model.groups.pop((route.rows, group), None)

        private.drop_group = drop_group
        return private

    def drop_abandoned(self, topic, route):
        self._process.at("tmq.drop_abandoned")
        groups = self._plant.model.groups
        for key in [key for key, group in groups.items() if key[0] == route.rows and not group.members]:
            del groups[key]

    def unmirrored(self, topic, tables):
        self._process.at("sql.unmirrored")
        return unmirrored(self._catalog, MappingSettings(tmq_topic=topic.name), topic, tables)

    def drop_group(self, topic, route):
        self._process.at("tmq.drop_group")
        self._plant.drop_group()

    def _subscribe(self, name, group, **options):
        return self._plant.model.subscribe(name, group, session_timeout_s=SESSION_TIMEOUT_S, **options)

    def _yielding(self, source, is_query, closed):
        consumer = source.consumer
        if is_query:
            consumer.instant = False
            source = QuerySource(source, self._plant.model.max_rows)
        return YieldingSource(source, consumer, self._process, closed)


class YieldingSource:
    def __init__(self, source, consumer, process, closed):
        self._source = source
        self._consumer = consumer
        self._closed = closed
        self._process = process
        self._scheduler = process.scheduler

    def poll(self, timeout_s):
        self._process.at("tmq.poll")
        message = None
        if self._scheduler.now >= self._process.deaf_until:
            message = self._source.poll(0)
        else:
            self._consumer.send()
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
        self._closed()

    def _noted(self, answer):
        if self._scheduler.trace is not None:
            self._scheduler.note(self._process.name, f"  = {answer}")
        return answer
