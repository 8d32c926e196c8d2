"""History beside the stream and writers."""

import random
from collections import Counter

import pytest

from tests.records.support import T0, Mirror, insert, meters, pick

COLUMNS = {"v": lambda rng: rng.randrange(1000), "note": lambda rng: f"n{rng.randrange(1000)}"}


@pytest.mark.parametrize("on_partial", ["keep", "fill"])
@pytest.mark.parametrize("seed", range(3))
def test_applying_the_records_in_order_gives_the_stored_rows(tdengine, seed, on_partial):
    rng, sizes = random.Random(seed), {"d1": 40, "d2": 2, "d3": 3, "d4": 25}
    stored = {(table, T0 + at): {"v": at, "note": "old"} for table in sizes for at in range(sizes[table])}
    old = [insert(table, *((at, f"{at}, 'old'") for at in range(size))) for table, size in sizes.items()]
    mirror = Mirror(tdengine, meters(tdengine, *old).topic.name, on_partial=on_partial)
    mirror.live(len(stored))  # The stream starts behind these.
    records, written, unread = [], set(), 0

    for chunk in mirror.chunks(restart=True, rows_per_s=8):
        records += mirror.read([chunk])
        for _ in range(5):
            table, at = f"d{rng.randrange(6)}", rng.randrange(-3, 45)
            row = {name: COLUMNS[name](rng) for name in rng.sample(sorted(COLUMNS), rng.randint(1, 2))}
            tdengine.execute(insert(table, (at, ", ".join(map(repr, row.values()))), columns=", ".join(row)))
            stored.setdefault((table, T0 + at), dict.fromkeys(COLUMNS)).update(row)
            written.add((table, T0 + at))
            unread += 1
        if rng.random() < 0.5:
            live = mirror.live(rng.randint(1, unread))
            records, unread = records + live, unread - len(live)
    records += mirror.live(unread)

    applied = {}
    for value in (record.value for record in records):
        kept = (value["_unset"] or "").split(",")
        row = applied.setdefault((value["tbname"], value["ts"]), dict.fromkeys(COLUMNS))
        row.update({name: value[name] for name in COLUMNS if name not in kept})
    assert applied == stored
    counts = Counter(pick([record.value for record in records], "tbname", "ts"))
    assert {counts[key] for key in stored.keys() - written} == {1}
