"""A changelog's lists of tables in memory."""

from collections import defaultdict

from bridge.mirror.ports import Batch
from bridge.output.table_lists import Listed


class TableLists:
    """Whoever commits a transaction hands over its records."""

    name = "tables"

    def __init__(self):
        self._lists = defaultdict(dict)

    def read(self, vgroup):
        return dict(self._lists[vgroup])

    def batch(self, vgroup, changes):
        values = {table: listed.dumps() if listed else b"" for table, listed in changes.items()}
        return Batch(
            [(self.name, (vgroup, table), value, 0) for table, value in values.items()], [], is_state=True
        )

    def committed(self, records):
        for topic, key, value, _ in records:
            if topic == self.name and value:
                self._lists[key[0]][key[1]] = Listed.loads(value, topic)
            elif topic == self.name:
                self._lists[key[0]].pop(key[1], None)
