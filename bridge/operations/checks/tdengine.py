"""Tests TDengine, and the databases that the mappings read."""

import re
from collections.abc import Iterable

from bridge.config.tdengine import TDengineSettings
from bridge.mirror.ports import Topic
from bridge.operations.checks.findings import Findings
from bridge.tdengine.catalog import Catalog
from bridge.tdengine.sql import identifier, literal

REMEDY = "Start TDengine and taosAdapter, or correct `tdengine.url`."

_OLDEST_ACCEPTED = "3.3.6"
_OLDEST_TRIED = "3.3.7.5"
_DAY_S = 86400


def check_server(findings: Findings, catalog: Catalog, settings: TDengineSettings) -> bool:
    with findings.testing("connection", REMEDY):
        ((version,),) = catalog.rows("SELECT SERVER_VERSION()")
        findings.add("connection", "ok", f"{settings.url} accepts the user {settings.user}.")
        return _check_version(findings, version)
    return False


def _check_version(findings: Findings, version: str) -> bool:
    upgrade = f"Upgrade TDengine to {_OLDEST_TRIED} or later."
    if _numbers(version) < _numbers(_OLDEST_ACCEPTED):
        findings.add("version", "failed", f"It is {version}. {upgrade}")
        return False
    if _numbers(version) < _numbers(_OLDEST_TRIED):
        findings.add("version", "warning", f"It is {version}, which may work but was never tried. {upgrade}")
    else:
        findings.add("version", "ok", f"{version}.")
    return True


def _numbers(version: str) -> list[int]:
    return list(map(int, re.findall(r"\d+", version)))


def check_retention(findings: Findings, catalog: Catalog, topics: Iterable[Topic]) -> None:
    for database, seconds in {topic.database: topic.wal_retention_s for topic in topics}.items():
        alter = f"ALTER DATABASE {identifier(database)}"
        longer = f"{alter} WAL_RETENTION_PERIOD {_DAY_S}"
        if seconds == 0:
            findings.add("WAL", "failed", f"{database} keeps no WAL for TMQ to read. Run: {longer}")
        elif 0 < seconds < _DAY_S:
            text = (
                f"{database} keeps it for {seconds:,} s, so a longer outage leaves a gap. For a day: {longer}"
            )
            findings.add("WAL", "warning", text)
        else:
            findings.add(
                "WAL", "ok", f"{database} keeps it for {f'{seconds:,} s' if seconds > 0 else 'ever'}."
            )
        with findings.testing("WAL", REMEDY):
            sql = "SELECT `wal_retention_size` FROM information_schema.ins_databases WHERE `name` = "
            for (size,) in catalog.rows(sql + literal(database)):
                if size > 0:
                    findings.add(
                        "WAL",
                        "warning",
                        f"{database} also cuts it at {size:,} KB, so it may end sooner than `status` says. "
                        f"To lift that: {alter} WAL_RETENTION_SIZE 0",
                    )
