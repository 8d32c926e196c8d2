"""`tmq-bridge backfill`."""

import time
from collections import deque
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from bridge.cli.common import DEFAULT_CONFIG, ConfigPath, MappingName, parse_time
from bridge.cli.opening import open_editor
from bridge.cli.output import console, say
from bridge.config.base import ConfigError
from bridge.mirror.holes import Cause, Hole

if TYPE_CHECKING:
    from bridge.operations.positions.backfill import CopyStatus

_RATE_SAMPLES = 20


def backfill(
    mapping: MappingName = None,
    config: ConfigPath = DEFAULT_CONFIG,
    since: Annotated[
        str | None,
        typer.Option("--from", help="The first time to copy: ISO 8601, in UTC by default.", metavar="TIME"),
    ] = None,
    until: Annotated[
        str | None, typer.Option("--to", help="The first time to leave out.", metavar="TIME")
    ] = None,
    tables: Annotated[
        list[str] | None,
        typer.Option("--table", help="Only these tables or supertables. May be repeated.", metavar="PATTERN"),
    ] = None,
    tags: Annotated[
        list[str] | None,
        typer.Option(
            "--tag",
            help="Only tables with this tag value. If repeated, each name must match one of its values.",
            metavar="NAME=VALUE",
        ),
    ] = None,
    rate: Annotated[
        int | None,
        typer.Option("--rate", min=1, help="Most rows a second, for all vgroups together.", metavar="N"),
    ] = None,
    to_topic: Annotated[
        str | None,
        typer.Option(
            "--to-topic",
            help="Send the rows here, and none to the mapping's topics. A template, as `kafka_topic` is.",
            metavar="TOPIC",
        ),
    ] = None,
    cancel: Annotated[
        bool, typer.Option("--cancel", help="End the copies that are under way, or just that of --to-topic.")
    ] = False,
    no_wait: Annotated[bool, typer.Option("--no-wait", help="Return once the request is stored.")] = False,
) -> None:
    """Have the running bridge copy stored rows to Kafka, beside the live stream."""
    from bridge.operations.positions import backfill as copies
    from bridge.operations.positions import export

    if cancel and (since or until or tables or tags or rate):
        raise ConfigError(
            "--cancel ends the whole copy. Give it without --from, --to, --table, --tag and --rate."
        )
    if "" in (tables or ()):
        raise ConfigError("--table is empty. Give a name, or a pattern such as 'd1*'.")
    first, end = _times(since, until, precision=2)
    if first is not None and end is not None and first >= end:
        raise ConfigError("--from must lie before --to.")
    tag_values = tuple(map(_tag, tags or ()))
    editor = open_editor(config, mapping)
    mapping = editor.name
    if cancel:
        ended = copies.cancel(editor, to_topic)
        where = "" if to_topic is None else f" to {to_topic}"
        say(f"The copy of {mapping}{where} is cancelled." if ended else f"{mapping} is not copying{where}.")
        return
    cause: Cause = "backfill" if to_topic is None else "export"
    times = _times(since, until, editor.topic.precision)
    wanted = Hole(cause, tuple(tables or ()), *times, tag_values, to_topic=to_topic)
    extent = copies.measure(editor, wanted)
    if to_topic is not None:
        export.prepare(editor, to_topic, extent)
    letters_before = {} if to_topic is None else export.dead_letter_ends(editor)
    say(f"To copy: {extent}.")
    say(
        "Those that Kafka already has will come again."
        if to_topic is None
        else f"They go only to {to_topic}."
    )
    requested = copies.request(editor, wanted, extent, rate)
    say(f"The copy is requested. It needs a running bridge, and `tmq-bridge status {mapping}` shows it.")
    for note in copies.omissions(editor, requested):
        say(note, "yellow")
    if no_wait:
        return
    try:
        _show(copies.follow(editor, requested, cause))
    except KeyboardInterrupt:
        say(f"The copy goes on. To end it: {copies.cancel_command(mapping, to_topic)}", stderr=True)
        raise
    if to_topic is None:
        copies.check_whole(editor, requested)
    else:
        export.check_whole(editor, letters_before)
    say("The copy is complete.")


def _tag(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name.strip() and equals):
        raise ConfigError(f"--tag {text!r} is not a name and a value. Write it as location=Lyon.")
    return name.strip(), value


def _times(since: str | None, until: str | None, precision: int) -> tuple[int | None, int | None]:
    first, end = (None if text is None else parse_time(text, precision) for text in (since, until))
    return first, end


def _show(steps: "Iterable[CopyStatus]") -> None:
    from rich import progress as bars

    columns = (
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TextColumn("{task.fields[rows]:,} rows, {task.fields[rate]:,.0f} a second,"),
        bars.TimeRemainingColumn(),
        bars.TextColumn("left"),
    )
    samples: deque[tuple[float, int]] = deque(maxlen=_RATE_SAMPLES)
    hindrance, out = None, console(stderr=True)
    with bars.Progress(*columns, console=out, transient=True, disable=not out.is_terminal) as bar:
        task = bar.add_task("", total=1, rows=0, rate=0)
        for step in steps:
            samples.append((now := time.monotonic(), step.rows))
            first_at, first_rows = samples[0]
            rate = max(step.rows - first_rows, 0) / max(now - first_at, 1)
            bar.update(task, completed=step.share, rows=step.rows, rate=rate)
            if step.hindrance and step.hindrance != hindrance:
                out.print(step.hindrance, style="yellow")
            hindrance = step.hindrance
