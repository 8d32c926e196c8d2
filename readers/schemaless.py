"""TDengine's schemaless insert, through taosAdapter, of `line` and `tdengine-line`."""

from collections.abc import Callable, Mapping
from urllib.parse import urlsplit

import httpx2

from chaos.rig import TrialError
from readers import rows
from readers.compare import as_doubles, exact_json, judge, report, seen_in_milliseconds
from readers.plant import Plant, topic

_MAPPINGS = {"line": {"format": "line"}, "dialect": {"format": "tdengine-line"}}
_DECIMALS = ["narrow", "wide"]


def trial(plant: Plant) -> bool:
    server = urlsplit(plant.url)
    if server.scheme != "ws":
        raise TrialError("The schemaless insert needs taosAdapter. Give TDENGINE_URL as ws://.")
    with plant.mirrored(_MAPPINGS) as database:
        lines, dialect = (plant.values(topic(database, name)) for name in _MAPPINGS)
    with httpx2.Client(
        base_url=f"http://{server.netloc}", auth=("root", "taosdata"), trust_env=False
    ) as http:
        stored, refused = _insert(plant, http, lines, {"table_name_key": "tbname"})
        verdicts = _judge("line", rows.ROWS, seen_in_milliseconds(stored), refused, _has_newline)

        stored, refused = _insert(plant, http, dialect, {"precision": "ms"})
        # The dialect has no table name, and TDengine keeps the quotes around a VARCHAR tag.
        written = [row | {"tbname": None, "site": row["site"] and f'"{row["site"]}"'} for row in rows.ROWS]
        stored = [row | {"tbname": None} for row in stored]
        verdicts += _judge("tdengine-line", written, stored, refused, _is_beyond_dialect)
    return all(verdicts)


def _has_newline(row: rows.Row) -> bool:
    return any(isinstance(value, str) and "\n" in value for value in row.values())


def _is_beyond_dialect(row: rows.Row) -> bool:
    # The shortest digits of the largest FLOAT are a little above it, and TDengine compares before rounding.
    return _has_newline(row) or abs(row["f32"] or 0) > 3.402823e38


def _insert(
    plant: Plant, http: httpx2.Client, lines: list[bytes], options: Mapping[str, str]
) -> tuple[list[rows.Row], list[bool]]:
    """Gives the rows of a new database, and for each line whether it was refused."""
    with plant.database() as target:
        parameters = {"db": target, **options}
        replies = [
            http.post("/influxdb/v1/write", params=parameters, content=line, timeout=60) for line in lines
        ]
        query = http.post("/rest/sql", content=f"SELECT tbname, * FROM {target}.meters", timeout=60)
    result = exact_json(query.content)
    names = ["ts" if name == "_ts" else name for name, *_ in result.get("column_meta", [])]
    stored = [dict(zip(names, values, strict=True)) for values in result.get("data", [])]
    return stored, [reply.is_error for reply in replies]


def _judge(
    name: str,
    written: list[rows.Row],
    stored: list[rows.Row],
    refused: list[bool],
    is_refused: Callable[[rows.Row], bool],
) -> list[bool]:
    surprises = [
        f"The row at {row['ts']} was {'refused' if was else 'accepted'}"
        for row, was in zip(written, refused, strict=True)
        if was != is_refused(row)
    ]
    accepted = [row for row in written if not is_refused(row)]
    return [
        judge(f"Schemaless, {name}", as_doubles(accepted, _DECIMALS), as_doubles(stored, _DECIMALS)),
        report(f"Schemaless, {name}: {sum(refused)} lines refused", surprises),
    ]
