"""`tmq-bridge verify`."""

import gc
import signal
from typing import TYPE_CHECKING, Annotated

import typer

from bridge.cli.common import (
    DEFAULT_CONFIG,
    ConfigPath,
    JsonFlag,
    MappingName,
    find_mapping,
    parse_time,
    print_json,
)
from bridge.config.base import ConfigError

if TYPE_CHECKING:
    from rich.progress import Progress


class _Bar:
    def __init__(self, progress: "Progress") -> None:
        self._progress = progress
        self._task = progress.add_task("Connecting", total=None)

    def stage(self, name: str, total: int | None) -> None:
        self._progress.remove_task(self._task)
        self._task = self._progress.add_task(name, total=total)

    def advance(self, steps: int) -> None:
        self._progress.advance(self._task, steps)


def verify(
    name: MappingName,
    config: ConfigPath = DEFAULT_CONFIG,
    since: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="First row time to compare, in ISO 8601.")
    ] = None,
    until: Annotated[
        str | None, typer.Option("--to", metavar="TIME", help="First row time to leave out.")
    ] = None,
    append_only: Annotated[
        bool,
        typer.Option(
            "--append-only",
            help="Take it as given that no row is deleted or leaves the topic's filter, and no tag changes.",
        ),
    ] = False,
    wait_s: Annotated[
        float,
        typer.Option(
            "--wait", min=0, metavar="SECONDS", help="How long a running bridge may take to catch up."
        ),
    ] = 90,
    as_json: JsonFlag = False,
) -> None:
    """Compare a mapping's rows in TDengine with its records in Kafka, value by value."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from bridge.config.load import load_settings
    from bridge.verify import text
    from bridge.verify.comparison import Request, compare
    from bridge.verify.scope import Span

    def span(precision: int) -> Span:
        start = Span().start if since is None else parse_time(since, precision)
        end = Span().end if until is None else parse_time(until, precision)
        if since and until and start >= end:
            raise ConfigError("--from must be before --to, which is the first time to leave out.")
        return Span(start, end)

    # A wrong time is told before anything connects.
    span(2)
    settings = load_settings(config)
    mapping = find_mapping(settings, name)
    # SIGTERM unwinds like Ctrl-C, so that the gigabytes of rows in TMPDIR are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Records come by the thousand and form no cycles. Looking for some among them took an eighth of the time.
    gc.set_threshold(50_000)
    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        report = compare(settings, mapping, Request(span, append_only, wait_s), _Bar(progress))
    document = report.document([] if config == DEFAULT_CONFIG else ["-c", str(config)])
    if as_json:
        print_json(document)
    else:
        print(*text.lines(document), sep="\n")
    raise typer.Exit(0 if report.passed else 1)
