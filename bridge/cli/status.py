"""`tmq-bridge status`."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from bridge.cli.common import DEFAULT_CONFIG, ConfigPath, JsonFlag, print_json
from bridge.cli.opening import AnyMapping, open_mappings
from bridge.cli.output import console

if TYPE_CHECKING:
    from bridge.operations.status.monitor import SiteMonitor
    from bridge.status.states import SiteState

_LOOK_S = 1
# Reading the WAL's range takes a subscription, which itself writes to the WAL, so it is done seldom.
_REFRESH_S = 30


def status(
    mapping: AnyMapping = None,
    config: ConfigPath = DEFAULT_CONFIG,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Keep it up to date, until Ctrl-C.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show each vgroup's owner, state, position, lag, rate and time left in the WAL."""
    from rich.live import Live

    from bridge.cli.status_view import view
    from bridge.operations.status.monitor import SiteMonitor

    monitor = SiteMonitor(*open_mappings(config, mapping))
    monitor.refresh()
    out = console()
    if not watch:
        site = monitor.state()
        if as_json:
            print_json(asdict(site))
        else:
            out.print(view(site))
        raise typer.Exit(0 if site.ok else 1)
    with suppress(KeyboardInterrupt):
        if as_json:
            for site in _follow(monitor):
                print(json.dumps(asdict(site), ensure_ascii=False), flush=True)
        elif out.is_terminal:
            with Live(console=out, auto_refresh=False) as live:
                for site in _follow(monitor):
                    live.update(view(site), refresh=True)
        else:
            for site in _follow(monitor):
                out.print(view(site), "")


def _follow(monitor: "SiteMonitor") -> "Iterator[SiteState]":
    def refresh() -> None:
        while True:
            time.sleep(_REFRESH_S)
            monitor.refresh()

    threading.Thread(target=refresh, daemon=True).start()
    while True:
        yield monitor.state()
        time.sleep(_LOOK_S)
