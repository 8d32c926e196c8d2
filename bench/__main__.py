"""The benchmarks' command line."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from bench import (
    audit,
    changelog,
    connector,
    formats,
    growth,
    history,
    latency,
    partial,
    plants,
    quiet,
    release,
    scale,
    sweep,
    tags,
    verify,
)
from bench.measure import print_head
from bench.shapes import SHAPES
from bench.stage import Stage
from bench.throughput import throughput
from bridge.devstack.bridge_process import release_env
from bridge.devstack.process import ServiceError

_OTHERS: dict[str, Callable[[Stage], bool | None]] = {
    part.__name__: part
    for part in (
        connector.connector,
        quiet.quiet,
        latency.latency,
        latency.idle,
        tags.tags,
        tags.gateway,
        tags.ddl,
        tags.drops,
        growth.scaling,
        growth.stalled,
        growth.replicas,
        growth.memory,
        release.distance,
        release.start,
        partial.partial,
        history.history,
        history.history_extremes,
        plants.normal,
        plants.topics,
        plants.stables,
        plants.children,
        plants.cleanup,
        scale.tables,
        scale.supertables,
        release.steady,
        release.backlog,
        scale.sharing,
        audit.audit,
        audit.audit_growth,
        sweep.sweep,
        sweep.filtered,
        verify.verify,
        formats.formats,
        changelog.changelog,
    )
}
"""A part that has a target returns whether it was met."""
_PARTS = [*SHAPES, *_OTHERS]
_NEEDS = {
    "--server-pid": {"quiet", "audit_growth", "tables", "steady", "backlog", "sharing", "audit"},
    "--release": {"quiet", "verify", "steady", "backlog", "distance", "start"},
    "--connector": {"connector"},
}


def main(
    parts: Annotated[list[str] | None, typer.Argument(help=f"Some of: {', '.join(_PARTS)}.")] = None,
    vgroups: Annotated[list[int] | None, typer.Option(help="For the shapes. Default: 1 and 8.")] = None,
    repeats: int = 3,
    factor: Annotated[float, typer.Option("--scale", help="A factor on the numbers of rows.")] = 1,
    server_pid: Annotated[
        list[int] | None, typer.Option(help="Once for taosd and once for taosAdapter, on this machine.")
    ] = None,
    checkout: Annotated[
        Path | None, typer.Option("--release", help="A built checkout of the release to compare with.")
    ] = None,
    jars: Annotated[
        Path | None,
        typer.Option(
            "--connector",
            exists=True,
            file_okay=False,
            help="A folder with the jars of TDengine's Kafka connector and of its dependencies.",
        ),
    ] = None,
) -> None:
    """Needs a real TDengine: TDENGINE_URL as ws://, TDENGINE_NATIVE_URL as taos://, or both.

    The obvious loop runs only with the native one. The exit code is 1 if a target is missed.
    """
    variables = filter(None, map(os.getenv, ("TDENGINE_URL", "TDENGINE_NATIVE_URL")))
    urls = {"native" if url.startswith("taos:") else "WebSocket": url for url in variables}
    if not urls:
        raise typer.BadParameter("Set TDENGINE_URL to a real TDengine. The simulator's speed means nothing.")
    if unknown := set(parts or ()) - set(_PARTS):
        raise typer.BadParameter(f"There is no part {min(unknown)!r}. Choose from: {', '.join(_PARTS)}.")
    try:
        release_env(checkout)
    except ServiceError as error:
        raise typer.BadParameter(str(error)) from None
    for pid in server_pid or ():
        if not Path(f"/proc/{pid}").exists():
            raise typer.BadParameter(f"--server-pid: no process on this machine has the id {pid}.")
    chosen = _runnable(parts, {"--server-pid": server_pid, "--release": checkout, "--connector": jars})
    with ExitStack() as stack:
        stage = Stage(stack, urls, repeats, factor, server_pid or [], checkout, jars)
        if shapes := [SHAPES[name] for name in chosen if name in SHAPES]:
            throughput(stage, shapes, vgroups or [1, 8])
        if others := [_OTHERS[name] for name in chosen if name in _OTHERS]:
            print_head("Measure", "Figure")
        outcomes = [part(stage) for part in others]
    raise typer.Exit(1 if False in outcomes else 0)


def _runnable(parts: list[str] | None, options: dict[str, object]) -> list[str]:
    """A part that lacks an option is an error if it was asked for by name, and is otherwise left out."""
    chosen = parts or _PARTS
    for option, value in options.items():
        if not value and (lacking := sorted(_NEEDS[option].intersection(chosen))):
            if parts:
                raise typer.BadParameter(f"Give {option} for: {', '.join(lacking)}.")
            print(f"Left out for want of {option}: {', '.join(lacking)}")
            chosen = [name for name in chosen if name not in lacking]
    return chosen


if __name__ == "__main__":
    typer.run(main)
