"""Each trial needs a real TDengine at TDENGINE_URL, and exits 1 if the bridge fails it."""

import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from bridge.devstack.process import ServiceError
from chaos import (
    campaign,
    changelog,
    cluster,
    days,
    disagreements,
    failover,
    healthy,
    history,
    kills,
    losses,
    outages,
    rewrites,
    stall,
    tables,
    upgrade,
)
from chaos.kinds import MAIN_KINDS, Kind
from chaos.rig import TrialError

Url = Annotated[str, typer.Option(envvar="TDENGINE_URL", help="A real TDengine.")]
Kinds = Annotated[list[Kind] | None, typer.Option(help="Of mapping. Default: the four without `-meta`.")]
_RELEASE = typer.Option(help="A built checkout of another release.")

app = typer.Typer(pretty_exceptions_enable=False, add_completion=False, help=__doc__)


@app.command("campaign", help=campaign.__doc__)
def _campaign(
    url: Url,
    seed: int = 1,
    faults: int = 100,
    rows_per_s: int = 2000,
    minutes: float = 120,
    only: Annotated[list[str] | None, typer.Option(help="Draw only the faults with this name.")] = None,
    kind: Kinds = None,
    vgroups: Annotated[int, typer.Option(min=3, help="At least one for each replica.")] = 4,
    tag_period_s: Annotated[float, typer.Option(help="The mean time between two changes of a tag.")] = 4,
    release: Annotated[Path | None, _RELEASE] = None,
    drops: Annotated[bool, typer.Option(help="Drop tables too, which can crash TDengine 3.3.6.")] = True,
    late_share: Annotated[
        float, typer.Option(min=0, max=1, help="Of the faults, those that are late requests to Kafka.")
    ] = 1 / 3,
    history_rows: Annotated[int, typer.Option(min=0, help="Older than the WAL, and copied meanwhile.")] = 0,
    three_nodes: Annotated[bool, typer.Option(help="Replicate the database, and kill its leaders.")] = False,
) -> None:
    options = campaign.Options(
        seed,
        faults,
        rows_per_s,
        minutes,
        only or [],
        kind or MAIN_KINDS,
        vgroups,
        tag_period_s,
        release,
        drops,
        late_share,
        history_rows,
        three_nodes,
    )
    sys.exit(not campaign.campaign(url, options))


@app.command("tables", help=tables.__doc__)
def _tables(
    url: Url,
    kind: Kinds = None,
    change: Annotated[list[tables.Change] | None, typer.Option(help="Default: all.")] = None,
    writes: Annotated[list[tables.Writes] | None, typer.Option(help="Default: backlog.")] = None,
    count: Annotated[int, typer.Option("--tables", min=1)] = 20_000,
    rows: Annotated[int, typer.Option(min=1, help="For each table.")] = 20,
    kills: Annotated[int, typer.Option(min=0, help="How often each case kills the bridge.")] = 0,
    patience_s: Annotated[float, typer.Option(help="How long a case may wait for its rows.")] = 300,
    release: Annotated[Path | None, _RELEASE] = None,
) -> None:
    options = tables.Options(url, count, rows, kills, patience_s, release)
    matrix = kind or MAIN_KINDS, change or list(tables.Change), writes or [tables.Writes.BACKLOG]
    sys.exit(not tables.tables(options, *matrix))


@app.command("upgrade", help=upgrade.__doc__)
def _upgrade(
    url: Url,
    release: Annotated[Path, _RELEASE],
    kind: Annotated[list[Kind] | None, typer.Option(help="Of mapping. Default: all without events.")] = None,
    seed: int = 1,
    rows_per_s: int = 2000,
    overlap_s: Annotated[float, typer.Option(help="How long old and new run side by side, each time.")] = 30,
) -> None:
    sys.exit(not upgrade.upgrade(url, release, kind or MAIN_KINDS, seed, rows_per_s, overlap_s))


@app.command("disagreements", help=disagreements.__doc__)
def _disagreements(url: Url, kind: Kinds = None, replicas: int = 1) -> None:
    sys.exit(not disagreements.disagreements(url, kind or MAIN_KINDS, replicas))


@app.command("rewrites", help=rewrites.__doc__)
def _rewrites(url: Url, seed: int = 1, minutes: float = 60, kind: Kinds = None) -> None:
    sys.exit(not rewrites.rewrites(url, seed, minutes, kind or MAIN_KINDS))


@app.command("changelog", help=changelog.__doc__)
def _changelog(url: Url, seed: int = 1, minutes: float = 60, history_rows: int = 50_000) -> None:
    sys.exit(not changelog.changelog(url, seed, minutes, history_rows))


@app.command("kills", help=kills.__doc__)
def _kills(
    url: Url, seed: int = 1, rows: int = 1_000_000, count: int = 20, kind: Kind = Kind.DATABASE
) -> None:
    sys.exit(not kills.kills(url, seed, rows, count, [kind]))


@app.command("cluster", help=cluster.__doc__)
def _cluster(url: Url, seed: int = 1, count: int = 10, kind: Kind = Kind.DATABASE) -> None:
    sys.exit(not cluster.cluster(url, seed, count, [kind]))


@app.command("failover", help=failover.__doc__)
def _failover(
    url: Url,
    adapter: str = "taosadapter --port {port}",
    seed: int = 1,
    count: Annotated[int, typer.Option(min=1)] = 6,
    replicas: Annotated[int, typer.Option(min=1, max=4)] = 1,
    kind: Annotated[list[Kind] | None, typer.Option(help="Of mapping. Default: database.")] = None,
) -> None:
    sys.exit(not failover.failover(url, adapter, seed, count, replicas, kind or [Kind.DATABASE]))


@app.command("losses", help=losses.__doc__)
def _losses(
    url: Url,
    seed: int = 1,
    minutes: Annotated[float, typer.Option(help="Of writing. The audit then takes up to four more.")] = 5,
    share: Annotated[
        float, typer.Option(min=0, max=1, help="Of the blocks, those that are stripped.")
    ] = 0.02,
) -> None:
    sys.exit(not losses.losses(url, seed, minutes, share))


@app.command("days", help=days.__doc__)
def _days(
    url: Url,
    seed: int = 1,
    count: Annotated[int, typer.Option("--days", min=4)] = 4,
    day_s: Annotated[int, typer.Option(min=100, help="The audit leaves a row alone for up to 75 s.")] = 120,
    share: Annotated[
        float, typer.Option(min=0, max=1, help="Of the blocks, those that are stripped.")
    ] = 0.02,
) -> None:
    sys.exit(not days.days(url, seed, count, day_s, share))


@app.command("history", help=history.__doc__)
def _history(
    url: Url, seed: int = 1, rows: int = 5_000_000, count: int = 10, kind: Kind = Kind.DATABASE
) -> None:
    sys.exit(not history.history(url, seed, rows, count, kind))


@app.command("healthy", help=healthy.__doc__)
def _healthy(url: Url, seed: int = 1, minutes: float = 60, rows_per_s: int = 200) -> None:
    sys.exit(not healthy.healthy(url, seed, minutes, rows_per_s))


@app.command("outages", help=outages.__doc__)
def _outages(
    url: Url,
    only: Annotated[list[str] | None, typer.Option(help="Only the outages with this name.")] = None,
    hold_s: Annotated[float, typer.Option(help="Of each. The default outlasts the clients' time-outs.")] = 50,
    pictures: Annotated[Path | None, typer.Option(help="A folder for a picture of the page in each.")] = None,
) -> None:
    sys.exit(not outages.outages(url, only or [], hold_s, pictures))


@app.command("stall", help=stall.__doc__)
def _stall(url: Url, timeout_s: list[int] | None = None) -> None:
    sys.exit(not stall.stall(url, timeout_s or [10, 30, 60]))


# So that a trial which is told to end still drops its database.
signal.signal(signal.SIGTERM, signal.default_int_handler)
try:
    app()
except (TrialError, ServiceError) as error:
    sys.exit(f"FAIL: {error}")
