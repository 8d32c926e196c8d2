"""Makes a topic's SQL mean in a query what it means to TMQ, whatever the client's time zone is.

TMQ reads a time without an offset in the server's zone, and a query reads it in the session's. So each
session takes the server's zone. Three forms take the zone of the client that created the topic instead, and
TDengine does not record that zone.
"""

import re
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any

from bridge.blocks.cells import rows_of
from bridge.blocks.scan import scan_block
from bridge.errors import RefusedError
from bridge.tdengine.failover import Session
from bridge.tdengine.topic_sql import calls, words

Query = Callable[[str], Iterable[tuple[Any, ...]]]

_LOCAL_TIME = re.compile(r"""['"]\s*\d{4}-\d\d?-\d\d?(?:[ T][\d:.]+)?\s*['"]""")
_DATE_TEXT = re.compile(r"""['"]\s*\d{4}-""")
# A client works these out itself if their arguments are constants.
_CALENDAR_FUNCTIONS = {
    *("today", "timezone", "to_timestamp", "to_char", "date"),
    *("dayofweek", "week", "weekday", "weekofyear"),
}
_MONTHS = re.compile(r"\d+[ny]")
_SHORTER_THAN_A_DAY = {"1b", "1u", "1a", "1s", "1m", "1h"}
# TDengine spells a zone as `Asia/Shanghai (CST, +0800)`, and takes one that it does not know for UTC.
_UTC = "(UTC, +0000)"


def adopt_server_zone(session: Session) -> None:
    """Gives the session the server's time zone if it can. `zone_problem` tells where a failure matters."""

    def query(sql: str) -> list[tuple[Any, ...]]:
        return [
            row for block in session.query(sql) for row in rows_of(scan_block(block.data, block.precision))
        ]

    server = _server_zone(query)
    if server is None or _session_zone(query) == server:
        return
    session.set_zone("UTC" if server.endswith(_UTC) else server.partition(" ")[0])
    if not _agree(_session_zone(query), server):
        # A server in a container may misname its zone, while the client's own is right.
        session.set_zone(None)


def zone_problem(sql: str, query: Query) -> str | None:
    """Says why this part of a topic's SQL may mean something else in `query` than to TMQ, with the remedy."""
    if (problem := _creators_zone(sql)) is not None:
        form, instead = problem
        return (
            f"{form} depends on the time zone of the client that created the topic, which TDengine does not "
            f"record. Create the topic again with {instead}"
        )
    if not any(map(_uses_calendar, words(sql))):
        return None
    session, server = _session_zone(query), _server_zone(query)
    if server is None:
        return (
            "its SQL depends on the server's time zone, which SHOW VARIABLES does not tell this user. Grant "
            "that, or create the topic again with an offset in each time, as in '2026-03-01T00:00:00+08:00'"
        )
    if _agree(session, server):
        return None
    return (
        f"its SQL depends on the server's time zone, {server}, and taosAdapter or the client library has "
        f"{session} and cannot take that one. Install tzdata where it runs, and set `timezone` in the "
        "taos.cfg of both to one name, such as Asia/Shanghai"
    )


def _creators_zone(sql: str) -> tuple[str, str] | None:
    """The first form that takes the zone of the topic's creator, and what to write in its place."""
    for word, following in pairwise(words(sql)):
        if word == "timestamp" and _LOCAL_TIME.fullmatch(following.upper()):
            return "a TIMESTAMP literal without an offset", "an offset, as in '2026-03-01T00:00:00+08:00'"
    for arguments in calls(sql, "to_iso8601"):
        if len(arguments) == 1:
            return "TO_ISO8601 without a zone", "a zone, as in TO_ISO8601(ts, '+08:00')"
    for arguments in calls(sql, "timetruncate"):
        if _SHORTER_THAN_A_DAY.isdisjoint(arguments[1:2]) and arguments[2:] != ["0"]:
            return "TIMETRUNCATE to a day or a week", "TIMETRUNCATE(ts, 1d, 0), which truncates in UTC"
    return None


def _uses_calendar(word: str) -> bool:
    if _DATE_TEXT.match(word):
        return _LOCAL_TIME.fullmatch(word.upper()) is not None
    return word in _CALENDAR_FUNCTIONS or _MONTHS.fullmatch(word) is not None


def _agree(session: str, server: str) -> bool:
    """The offsets of one zone can differ, since each side may have noted its own in another season."""
    (name, _, offset), (server_name, _, server_offset) = session.partition(" "), server.partition(" ")
    return offset == server_offset or (name == server_name and _UTC not in (offset, server_offset))


def _session_zone(query: Query) -> str:
    ((zone,),) = query("SELECT TIMEZONE()")
    return str(zone)


def _server_zone(query: Query) -> str | None:
    """None if the user may not see it, which matters to few mappings."""
    try:
        return {row[0]: str(row[1]) for row in query("SHOW VARIABLES")}.get("timezone")
    except RefusedError:
        return None
