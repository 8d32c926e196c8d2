"""Deletes from a changelog the tables of vgroups that no longer exist, as after DROP DATABASE."""

import logging
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from itertools import islice

from bridge.kafka.log import KafkaLog
from bridge.kafka.table_lists import TableListsTopic
from bridge.mirror.ports import Batch, Topic
from bridge.output.table_lists import Listed
from bridge.records.context import MappingContext
from bridge.records.delete_records import Delete, DeleteEncoder
from bridge.tdengine.catalog import Catalog

log = logging.getLogger(__name__)

_TABLES_A_TRANSACTION = 10_000


class GoneVgroups:
    """Writes as the vgroup's own producer, so that of several replicas only one can commit each delete.

    No worker starts before this is done. Otherwise a delete could follow the rows of a later table of its
    name. `context_of` gives what the mapping would convert with, for a description of its source.
    """

    def __init__(
        self,
        source: str,
        lists: TableListsTopic,
        kafka: KafkaLog,
        catalog: Catalog,
        context_of: Callable[[Topic], MappingContext],
    ) -> None:
        self._source = source
        self._lists = lists
        self._kafka = kafka
        self._catalog = catalog
        self._context_of = context_of

    def clear_replaced(self, describe: Callable[[], Topic]) -> None:
        """Clears those that the mapping's database lacks. The caller has checked its checkpoints."""
        # The lists are read first, so that a vgroup which is newer than the description is not among them.
        if listed := self._lists.vgroups():
            for vgroup in sorted(listed.keys() - set(describe().vgroups)):
                self._clear(vgroup)

    def clear_dropped(self) -> None:
        """Clears those whose database is gone. Another server, as after a wrong URL, proves nothing."""
        for vgroup, entry in sorted(self._lists.vgroups().items()):
            clusters = [str(number) for (number,) in self._catalog.system("ins_cluster", ["id"])]
            if entry.cluster in clusters and self._catalog.lacks_database(entry.database):
                self._clear(vgroup)

    def _clear(self, vgroup: int) -> None:
        while self._clear_some(vgroup):
            pass

    def _clear_some(self, vgroup: int) -> bool:
        """Commits one transaction, and tells whether any table is left."""
        with closing(self._kafka.open_sink(vgroup)) as sink:
            listed = self._lists.read(vgroup)
            if not (tables := dict(islice(listed.items(), _TABLES_A_TRANSACTION))):
                return False
            batches = [*self._deletes(vgroup, tables), self._lists.batch(vgroup, dict.fromkeys(tables))]
            if stored := self._kafka.read(vgroup, None):
                sink.commit(batches, stored.checkpoint.next())
            else:
                sink.forget(batches)
        log.warning(
            "Vgroup %d is gone, so %d of its tables are deleted from the changelog", vgroup, len(tables)
        )
        return len(tables) < len(listed)

    def _deletes(self, vgroup: int, tables: dict[str, Listed]) -> list[Batch]:
        by_topic, batches = defaultdict(list), []
        for table, entry in tables.items():
            place = entry.topic_kind, entry.cluster, entry.database
            topic = Topic(self._source, *place, None, "", True, entry.precision, (), 0)
            by_topic[topic].append(Delete(entry.family, table))
        for topic, deletes in by_topic.items():
            context = self._context_of(topic)
            output = DeleteEncoder(context).deletes(deletes, f"{context.site}/{topic.name}/{vgroup}/audit")
            batches += output.with_headers(tuple(context.mapping.headers.items()))
        return batches
