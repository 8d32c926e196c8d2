"""Tests TDengine, and the databases that the mappings read."""

import shlex
from collections.abc import Iterable
from pathlib import Path

from bridge.config.tdengine import TDengineSettings
from bridge.errors import RetryError
from bridge.mirror.ports import Topic
from bridge.mirror.troubles import REMEDIES
from bridge.operations.checks.findings import Findings, Result
from bridge.tdengine.catalog import Catalog
from bridge.tdengine.failover import connect_to
from bridge.tdengine.sql import identifier

REMEDY = REMEDIES["tdengine"]

_DAY_S = 86400


def check_server(findings: Findings, catalog: Catalog, settings: TDengineSettings, config: Path) -> bool:
    """Tells whether the server can be used. `config` is where the settings were read from."""
    with findings.testing("connection", REMEDY):
        dialect = catalog.dialect()
        if len(settings.urls) == 1:
            findings.add("connection", "ok", f"{settings.url} accepts {_login(settings)}.")
        else:
            _check_each_address(findings, settings)
        is_too_old = dialect.evidence == "too old"
        result: Result = "failed" if is_too_old else "warning" if dialect.needs_warning else "ok"
        text = dialect.summary
        if dialect.evidence not in ("run", "too old"):
            demo = shlex.join(["tmq-bridge", "demo", "--config", str(config)])
            text += f" To try the bridge on this server, in a scratch database, run `{demo}`."
        findings.add("version", result, text)
        if dialect.may_read_from_followers:
            _check_follower_reads(findings, catalog, settings)
        return not is_too_old
    return False


def _check_follower_reads(findings: Findings, catalog: Catalog, settings: TDengineSettings) -> None:
    variables = {row[0]: row[1] for row in catalog.rows("SHOW LOCAL VARIABLES")}
    if variables.get("enableFollowerRead", "0") not in ("0", "false"):
        owner = "this machine" if settings.native else "taosAdapter"
        findings.add(
            "follower reads",
            "warning",
            "A follower may answer the bridge's queries with older rows than TMQ has delivered, so a copy or "
            f"the audit may be wrong. Set `enableFollowerRead 0` in the taos.cfg of {owner}.",
        )


def _check_each_address(findings: Findings, settings: TDengineSettings) -> None:
    for url in settings.urls:
        with findings.testing("connection"):
            try:
                connect_to(settings, url).close()
                findings.add("connection", "ok", f"{url} accepts {_login(settings)}.")
            except RetryError as error:
                findings.add("connection", "warning", f"{url} cannot take over. {str(error).rstrip('.')}.")


def _login(settings: TDengineSettings) -> str:
    return "the token" if settings.login_token() else f"the user {settings.user}"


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
            span = f"{seconds:,} s" if seconds > 0 else "ever"
            findings.add("WAL", "ok", f"{database} keeps it for {span}.")
        with findings.testing("WAL", REMEDY):
            for (size,) in catalog.system("ins_databases", ["wal_retention_size"], name=database):
                if size > 0:
                    findings.add(
                        "WAL",
                        "warning",
                        f"{database} also cuts it at {size:,} KB, so it may end sooner than `status` says. "
                        f"To lift that: {alter} WAL_RETENTION_SIZE 0",
                    )
