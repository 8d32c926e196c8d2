"""The same statements on the simulator and on the server at TDENGINE_URL must give the same answers."""

import json
from contextlib import closing

import pytest

from bridge.blocks.scan import scan_payload
from bridge.devstack.admin import StatementError
from bridge.devstack.simulator import Model
from tests.source.reading import T0, poll_until
from tests.support.tdengine import TDengine

pytestmark = pytest.mark.real_tdengine

STABLE = "CREATE STABLE m (ts TIMESTAMP, v INT, s VARCHAR(4)) TAGS (g INT, site NCHAR(4))"
EVERY_TYPE = (
    "b BOOL, i8 TINYINT, i16 SMALLINT, i64 BIGINT, u8 TINYINT UNSIGNED, u16 SMALLINT UNSIGNED,"
    " u32 INT UNSIGNED, u64 BIGINT UNSIGNED, f FLOAT, d DOUBLE, vc VARCHAR(8), nc NCHAR(8), vb VARBINARY(8),"
    " t TIMESTAMP"
)
SCRIPTS = {
    "repeated keys": [
        STABLE,
        f"INSERT INTO d1 USING m TAGS (1, 'a') VALUES ({T0 + 2}, 1, 'a') ({T0}, 2, 'b') ({T0 + 2}, 3, NULL)",
        f"INSERT INTO d1 (v, ts) VALUES (4, {T0}) d1 (ts, s) VALUES ({T0 + 1}, 'c') ({T0}, 'd')",
        f"INSERT INTO d2 USING m (g) TAGS (2) (ts, v) VALUES ({T0}, 5) d3 USING m TAGS (3, NULL)"
        f" VALUES ({T0}, 6, 'e')",
        f"INSERT INTO d1 USING m TAGS (9, 'z') VALUES ({T0}, 7, 'f')",
    ],
    "literals": [
        "CREATE TABLE p (ts TIMESTAMP, i INT, b BOOL, s VARCHAR(16), d DECIMAL(6, 2), g GEOMETRY(200))",
        "INSERT INTO p VALUES ('2024-01-02T03:04:05.678+02:00', '12', 2, 'a''b\\n\\x41\\%', 1.005, NULL),"
        " ('2024-01-02T03:04:06Z', 1.5, 'false', 12.5, '-3', 'POLYGON((0 0, 1 0, 1 1, 0 0))')",
    ],
    "decimals": [
        "CREATE STABLE m (ts TIMESTAMP, v INT, a DECIMAL(10, 2), b DECIMAL(30, 5)) TAGS (g INT)",
        f"INSERT INTO d1 USING m TAGS (1) VALUES ({T0}, 1, 1.5, 2.5)",
        f"INSERT INTO d1 (ts, a) VALUES ({T0}, 1.5)",
        f"INSERT INTO d1 (ts, v, b) VALUES ({T0}, 1, 2.5)",
        "ALTER STABLE m ADD COLUMN c DECIMAL(5, 1)",
        f"INSERT INTO d1 VALUES ({T0}, 1, 1.5, 2.5, 3.5)",
    ],
    "decimals after a drop": [
        "CREATE STABLE m (ts TIMESTAMP, v INT, a DECIMAL(10, 2), b DECIMAL(12, 5), w INT) TAGS (g INT)",
        f"INSERT INTO d1 USING m TAGS (1) VALUES ({T0}, 1, 1.5, 2.5, 1)",
        "ALTER STABLE m DROP COLUMN v",
        f"INSERT INTO d1 VALUES ({T0}, 1.5, 2.5, 1)",
    ],
    "supertable changes": [
        STABLE,
        "CREATE TABLE d1 USING m TAGS (1, 'a') d2 USING m TAGS (NULL, 'b')",
        "CREATE TABLE IF NOT EXISTS d1 USING m TAGS (5, 'x')",
        "ALTER STABLE m ADD TAG extra VARCHAR(4)",
        "ALTER STABLE m MODIFY TAG site NCHAR(8)",
        "ALTER STABLE m RENAME TAG g h",
        "ALTER STABLE m DROP TAG extra",
        "ALTER STABLE m ADD COLUMN n NCHAR(3)",
        "ALTER STABLE m MODIFY COLUMN s VARCHAR(9)",
        "ALTER STABLE m DROP COLUMN v",
        "ALTER TABLE d1 SET TAG h = NULL",
        "ALTER TABLE d1 SET TAG site = '北京'",
        f"INSERT INTO d1 VALUES ({T0}, 'a', 'b')",
    ],
    "normal table changes": [
        "CREATE TABLE p (ts TIMESTAMP, k INT COMPOSITE KEY, v INT, s VARCHAR(4))",
        f"INSERT INTO p VALUES ({T0}, 2, 1, 'a') ({T0}, 1, 1, 'a')",
        "ALTER TABLE p ADD COLUMN n NCHAR(3)",
        "ALTER TABLE p MODIFY COLUMN s VARCHAR(9)",
        "ALTER TABLE p RENAME COLUMN v w",
        f"INSERT INTO p VALUES ({T0}, 1, 1, 'a', 'b')",
        "ALTER TABLE p DROP COLUMN s",
    ],
    "deletes and drops": [
        STABLE,
        f"INSERT INTO d1 USING m TAGS (1, 'a') VALUES ({T0}, 1, 'a') ({T0 + 5}, 1, 'a') ({T0 + 9}, 1, 'a')",
        f"INSERT INTO d2 USING m TAGS (1, 'a') VALUES ({T0 + 1}, 1, 'a') ({T0 + 7}, 1, 'a')",
        f"DELETE FROM d1 WHERE ts > {T0 + 100}",
        f"DELETE FROM m WHERE ts > {T0} AND ts < {T0 + 6}",
        "DELETE FROM m WHERE g = 5",
        f"DELETE FROM m WHERE g = 1 AND ts = {T0 + 7}",
        "DELETE FROM d1",
        "CREATE STABLE gone (ts TIMESTAMP, v INT) TAGS (g INT)",
        f"INSERT INTO g1 USING gone TAGS (1) VALUES ({T0}, 1)",
        "CREATE TABLE p (ts TIMESTAMP, v INT)",
        "DROP TABLE d2, p",
        "DROP STABLE gone",
    ],
    "types in meta": [
        f"CREATE TABLE p (ts TIMESTAMP, {EVERY_TYPE}, geo GEOMETRY(30), dec DECIMAL(20, 2), bl BLOB)",
        f"CREATE STABLE m (ts TIMESTAMP, v INT) TAGS ({EVERY_TYPE})",
        f"CREATE TABLE d1 USING m TAGS (true, -1, 2, {2**62 + 1}, 4, 5, 6, 7, 0.5, 2.25,"
        f" 'a', '北', '\\x0aff', {T0})",
        "ALTER TABLE d1 SET TAG b = false",
        "ALTER TABLE d1 SET TAG d = 1.5",
        "ALTER TABLE d1 SET TAG f = 1.5",
        "CREATE STABLE j (ts TIMESTAMP, v INT) TAGS (info JSON)",
        """CREATE TABLE j1 USING j TAGS ('{"b": "x", "a": 1}') j2 USING j TAGS (NULL)""",
        """ALTER TABLE j1 SET TAG info = '{"c": true}'""",
    ],
}
REFUSED = [
    STABLE,
    "CREATE TABLE d1 USING m TAGS (1, 'a')",
    "CREATE TABLE d9 USING missing TAGS (1)",
    "CREATE TABLE p (ts TIMESTAMP, v INT, v INT)",
    f"INSERT INTO missing VALUES ({T0}, 1)",
    f"INSERT INTO d1 (ts, missing) VALUES ({T0}, 1)",
    f"INSERT INTO d1 VALUES ({T0}, 1, 'too long')",
    f"INSERT INTO d1 VALUES ({T0}, {2**31}, 'a')",
    "ALTER STABLE m DROP COLUMN v",
    "ALTER STABLE m MODIFY COLUMN s VARCHAR(9)",
    "ALTER TABLE d1 ADD COLUMN n INT",
    "DROP STABLE m",
    "DROP TABLE missing",
    "DROP TOPIC missing",
    "USE missing",
    "SELEKT 1",
]


@pytest.fixture
def both(tdengine):
    with closing(TDengine(sim=Model(vary=False, dialect=tdengine.dialect))) as simulated:
        yield tdengine, simulated


def stream(server, topic):
    """The blocks and events up to the table `last`, whatever the boundaries of their messages."""
    items = []
    for message in poll_until([server.source(topic)], lambda m: m and b"\x05last\x00" in m[-1].payload):
        event = json.loads(message.meta or "null")
        if event and message.payload:
            items += [
                {key: table[key] for key in ("tableName", "tags")} for table in event["createList"] or [event]
            ]
        elif event:
            items.append(event)
        scan = scan_payload(message.payload) if message.payload else ()
        for block in range(len(scan)):
            layout = scan.layout(block)
            items.append(
                (scan.table(block), layout.columns, layout.ids, scan.cells(block, 0, scan.row_count(block)))
            )
    return items


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_script_gives_the_same_stream(both, script):
    streams = []
    for server in both:
        topic = server.topic(f"DATABASE {server.database()}", with_meta=True)
        statements = [
            sql if server.dialect.has_blobs else sql.replace(", bl BLOB", "") for sql in SCRIPTS[script]
        ]
        server.execute(*statements, "CREATE TABLE `last` (ts TIMESTAMP, v INT)")
        server.execute(f"INSERT INTO `last` VALUES ({T0}, 0)")
        streams.append(stream(server, topic))

    assert streams[1] == streams[0]


def test_refusals_have_the_same_codes(both):
    def code(server, sql):
        with pytest.raises(StatementError) as caught:
            server.execute(sql)
        return f"{caught.value.code:#06x}"

    codes = []
    for server in both:
        server.database()
        server.execute(*REFUSED[:2])
        server.topic("SELECT ts, v, s FROM m")
        codes.append({sql: code(server, sql) for sql in REFUSED})

    assert codes[1] == codes[0]
