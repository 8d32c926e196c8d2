"""The index of table names holds pointers, so it is compared with a dict."""

import random

from bridge.blocks.scan import scan_payload
from bridge.records.index import NameIndex
from tests.records.support import insert, meters


def test_it_agrees_with_a_dict(simulator):
    tables = [f"d{n}" + "x" * 20 * (n % 3) for n in range(30)]
    clauses = (insert(table, (0, "1, 'a'")).removeprefix("INSERT INTO ") for table in tables)
    scan = scan_payload(meters(simulator, "INSERT INTO " + " ".join(clauses)).next_rows().payload)
    rng, index, model = random.Random(1), NameIndex(), {}
    assert len(scan) == len(tables)

    for step in range(2000):
        # A new object each time, which only the index keeps alive.
        table, choice = rng.choice(tables), rng.random()
        if choice < 0.6:
            index.put(table.encode(), [step])
            model[table] = [step]
        elif choice < 0.99:
            index.discard(table.encode())
            model.pop(table, None)
        else:
            index.clear()
            model.clear()
        values = [model.get(name.decode()) for name in scan.tables()]
        assert index.find(scan) == (values, [block for block, value in enumerate(values) if not value])
        assert len(index) == len(model)
