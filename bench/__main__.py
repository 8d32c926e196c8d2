"""The benchmarks' command line."""

import os
from contextlib import ExitStack
from typing import Annotated

import typer

from bench import growth, latency
from bench.measure import print_head
from bench.shapes import SHAPES
from bench.stage import Stage
from bench.throughput import throughput

_OTHERS = {
    part.__name__: part
    for part in (
        latency.latency,
        latency.idle,
        growth.scaling,
        growth.stalled,
        growth.replicas,
        growth.distance,
        growth.history,
    )
}
_PARTS = [*SHAPES, *_OTHERS]


def main(
    parts: Annotated[list[str] | None, typer.Argument(help=f"Some of: {', '.join(_PARTS)}.")] = None,
    vgroups: Annotated[list[int] | None, typer.Option(help="For the shapes. Default: 1 and 8.")] = None,
    repeats: int = 3,
    scale: Annotated[float, typer.Option(help="A factor on the numbers of rows.")] = 1,
) -> None:
    """Needs a real TDengine: TDENGINE_URL as ws://, TDENGINE_NATIVE_URL as taos://, or both.

    The obvious loop runs only with the native one.
    """
    variables = filter(None, map(os.getenv, ("TDENGINE_URL", "TDENGINE_NATIVE_URL")))
    urls = {"native" if url.startswith("taos:") else "WebSocket": url for url in variables}
    if not urls:
        raise typer.BadParameter("Set TDENGINE_URL to a real TDengine. The simulator's speed means nothing.")
    if unknown := set(parts or ()) - set(_PARTS):
        raise typer.BadParameter(f"There is no part {min(unknown)!r}. Choose from: {', '.join(_PARTS)}.")
    with ExitStack() as stack:
        stage = Stage(stack, urls, repeats, scale)
        if shapes := [SHAPES[name] for name in parts or _PARTS if name in SHAPES]:
            throughput(stage, shapes, vgroups or [1, 8])
        if others := [_OTHERS[name] for name in parts or _PARTS if name in _OTHERS]:
            print_head("Measure", "Figure")
        for part in others:
            part(stage)


if __name__ == "__main__":
    typer.run(main)
