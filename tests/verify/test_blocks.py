"""`verify` decodes each type as TDengine's own connector does."""

import random
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from decimal import Decimal
from multiprocessing import get_context

import taosws

from bridge.verify.session import SqlSession
from tests.records.samples import TAG_TYPES, sample
from tests.support.tdengine import REAL_URL, open_tdengine
from tests.verify.mirror import T0

ROWS = 150


def official_rows(url, sql):
    with closing(taosws.connect(url)) as connection:
        return list(connection.query(sql))


def test_each_type_is_read_as_the_official_connector_reads_it(request):
    rng, types = random.Random(1), [*TAG_TYPES, "DECIMAL(10,2)", "DECIMAL(38,10)"]
    with open_tdengine("real" if (REAL_URL or "").startswith("ws") else "socket", request) as tdengine:
        database = tdengine.database()
        columns = ", ".join(f"c{at} {kind}" for at, kind in enumerate(types))
        rows = (f"({T0 + n}, {', '.join(sample(rng, kind, 0).sql for kind in types)})" for n in range(ROWS))
        tdengine.execute(
            f"CREATE STABLE m (ts TIMESTAMP, {columns}) TAGS (info JSON)",
            f"""INSERT INTO d USING m TAGS ('{{"a": "温"}}') VALUES {" ".join(rows)}""",
        )
        # That connector turns a timestamp into text.
        items = (
            f"CAST(c{at} AS BIGINT)" if kind == "TIMESTAMP" else f"c{at}" for at, kind in enumerate(types)
        )
        sql = f"SELECT tbname, info, {', '.join(items)} FROM {database}.m"
        with closing(SqlSession(tdengine.settings())) as ours:
            found = list(ours.rows(sql))
        # That connector keeps Python's lock while it waits, which would stop the simulator.
        with ProcessPoolExecutor(1, get_context("spawn")) as other_process:
            expected = other_process.submit(official_rows, tdengine.url, sql).result(60)

    assert len(found) == ROWS
    assert found == [(*row[:-2], *(text and Decimal(text) for text in row[-2:])) for row in expected]
