"""Random tables and values: each with its SQL, and what a reader must get in either format."""

import base64
import struct
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from bridge.tdengine.sql import literal
from tests.records.support import T0

INTEGERS = {"TINYINT": 8, "SMALLINT": 16, "INT": 32, "BIGINT": 64}
TAG_TYPES = [
    *INTEGERS,
    *(f"{name} UNSIGNED" for name in INTEGERS),
    *("BOOL", "FLOAT", "DOUBLE", "TIMESTAMP", "VARCHAR(200)", "NCHAR(50)", "VARBINARY(70)", "GEOMETRY(32)"),
]
PRECISIONS = ("ms", "us", "ns")
_LETTERS = "ab Z0\"'\\\n\t\x01\x7f{}é߿ࠀ温\uffff🌡\U0010ffff"


@dataclass
class Sample:
    sql: str
    avro: object
    json: object


def sample(rng, type_, precision):
    name, _, arguments = type_.partition("(")
    if rng.random() < 0.15:
        return Sample("NULL", None, None)
    if bits := INTEGERS.get(name.removesuffix(" UNSIGNED")):
        low = 0 if "UNSIGNED" in name else -(1 << bits - 1)
        number = _between(rng, low, low + (1 << bits) - 1)
        return Sample(str(number), number, str(number) if bits == 64 else number)
    if name == "DECIMAL":
        digits, scale = map(int, arguments[:-1].split(","))
        number = Decimal(f"{_between(rng, 1 - 10**digits, 10**digits - 1)}e-{scale}")
        return Sample(f"'{number:f}'", number, f"{number:f}")
    if name == "BOOL":
        truth = rng.random() < 0.5
        return Sample(str(truth), truth, truth)
    if name == "DOUBLE":
        number = rng.uniform(-1, 1) * 10.0 ** rng.randint(-300, 300)
        return Sample(repr(number), number, number)
    if name == "FLOAT":
        number = single(rng.uniform(-1, 1) * 10.0 ** rng.randint(-30, 30))
        return Sample(repr(number), number, Single(number))
    if name == "TIMESTAMP":
        return moment(
            _between(rng, -(10**12), 4 * T0) * 1000**precision + rng.randrange(1000**precision), precision
        )
    if name in ("VARCHAR", "NCHAR"):
        text = "".join(rng.choices(_LETTERS, k=rng.choice([0, 1, 5, 50])))
        return Sample(literal(text), text, text)
    if name == "GEOMETRY":
        x, y = rng.randint(-180, 180), rng.randint(-90, 90)
        data, sql = struct.pack("<BIdd", 1, 1, x, y), f"'POINT({x} {y})'"
    else:
        data = rng.randbytes(rng.choice([1, 2, 3, 64, 70]))
        sql = f"'\\x{data.hex()}'"
    return Sample(sql, data, base64.b64encode(data).decode())


def moment(ticks, precision):
    seconds, fraction = divmod(ticks, 1000 ** (precision + 1))
    clock = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)
    return Sample(str(ticks), ticks, f"{clock:%Y-%m-%dT%H:%M:%S}.{fraction:0{3 + 3 * precision}}Z")


def single(number):
    return struct.unpack("<f", struct.pack("<f", number))[0]


@dataclass(eq=False)
class Single:
    """Equal to any number that is this one as a FLOAT."""

    number: float

    def __eq__(self, other):
        return isinstance(other, float) and single(other) == self.number


def _between(rng, low, high):
    """Mostly the edges, and the numbers at which an encoding grows by a byte."""
    near_power = rng.choice([-1, 1]) * (1 << rng.randrange(high.bit_length())) + rng.randint(-1, 1)
    return max(low, min(high, rng.choice([low, high, 0, near_power, near_power, rng.randint(low, high)])))


def random_plant(server, rng):
    """Fills a supertable with every type, in any order. Gives a topic, and each row by field."""
    precision = rng.randrange(3)
    server.database(precision=PRECISIONS[precision])
    decimals = [f"DECIMAL({d},{rng.randint(0, d)})" for d in (rng.randint(1, 18), rng.randint(19, 38))]
    # TDengine 3.3.7.5 stores garbage for a wide decimal in a sparse row of a table with a BLOB.
    last = rng.choice([decimals[1], "BLOB" if server.dialect.has_blobs else decimals[1]])
    types = rng.sample([*TAG_TYPES, decimals[0], last], rng.choice([3, *[len(TAG_TYPES) + 2] * 3]))
    columns = {f"c{at}": type_ for at, type_ in enumerate(types)}
    tags = {
        f"t{at}": type_ for at, type_ in enumerate(rng.sample(TAG_TYPES, rng.choice([1, len(TAG_TYPES)])))
    }
    server.execute(f"CREATE STABLE m (ts TIMESTAMP, {_declared(columns)}) TAGS ({_declared(tags)})")
    topic, rows = server.topic("STABLE m"), []
    for table in ("d0", "d1", "d2"):
        tagged = {name: sample(rng, type_, precision) for name, type_ in tags.items()}
        values = []
        for _ in range(rng.choice([1, 8, 17])):
            row = {"ts": moment(T0 * 1000**precision + len(rows), precision)}
            row |= {name: sample(rng, type_, precision) for name, type_ in columns.items()}
            values.append(f"({_listed(row)})")
            rows.append(
                {"tbname": Sample("", table, table), **row, **tagged, "_unset": Sample("", None, None)}
            )
        server.execute(f"INSERT INTO {table} USING m TAGS ({_listed(tagged)}) VALUES {' '.join(values)}")
    return topic, rows


def expected(rows, format_):
    return [{name: getattr(value, format_) for name, value in row.items()} for row in rows]


def _declared(columns):
    return ", ".join(f"{name} {type_}" for name, type_ in columns.items())


def _listed(samples):
    return ", ".join(value.sql for value in samples.values())
