"""`tmq-bridge verify`."""

import gc
import signal
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from bridge.cli.common import DEFAULT_CONFIG, ConfigPath, JsonFlag, find_mappings, parse_time, print_json
from bridge.cli.opening import AnyMapping, editor_of
from bridge.cli.verify_progress import Stages, stages_of
from bridge.config.base import ConfigError
from bridge.config.mapping import MappingSettings
from bridge.config.settings import Settings
from bridge.errors import BridgeError

if TYPE_CHECKING:
    from bridge.operations.positions.editor import CheckpointEditor
    from bridge.verify.comparison import Request, Verification
    from bridge.verify.report import Report

_WORST_FIRST = ("different", "inconclusive", "partial", "match")


def verify(
    name: AnyMapping = None,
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
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 if a row could not be judged.")] = False,
    repair: Annotated[
        bool,
        typer.Option(
            "--repair",
            help="Have the running bridge send the missing and different rows, and delete a changelog's "
            "extra ones. Then compare again.",
        ),
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Compare the mappings' rows in TDengine with their records in Kafka, value by value."""
    from bridge.config.load import load_settings
    from bridge.verify import text
    from bridge.verify.comparison import Request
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
    mappings = find_mappings(settings, name)
    if not mappings:
        raise ConfigError(f"{config} has no mapping to verify. Add one under `mappings`.")
    # SIGTERM unwinds like Ctrl-C, so that the gigabytes of rows in TMPDIR are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Records come by the thousand and form no cycles. Looking for some among them took an eighth of the time.
    gc.set_threshold(50_000)
    request = Request(span, append_only, wait_s, lists_broken=repair)
    documents: list[dict[str, Any]] = []
    errors: dict[str, str] = {}
    for mapping in mappings:
        try:
            report = (
                _repaired(settings, mapping, request) if repair else _verified(settings, mapping, request)
            )
        except BridgeError as error:
            if name is not None:
                raise
            errors[mapping.name] = str(error)
            typer.echo(f"{mapping.name} was not verified. {error}", err=True)
            continue
        documents.append(report.document([] if config == DEFAULT_CONFIG else ["-c", str(config)]))
        if not as_json:
            if len(documents) > 1:
                print()
            print("\n".join(text.lines(documents[-1])), flush=True)
    results = [document["result"] for document in documents] + ["inconclusive"] * len(errors)
    result = min(results, key=_WORST_FIRST.index)
    if as_json:
        print_json(
            {"result": result, "mappings": documents, "errors": errors} if name is None else documents[0]
        )
    raise typer.Exit(0 if result == "match" or (result == "partial" and not strict) else 1)


def _verified(settings: Settings, mapping: MappingSettings, request: "Request") -> "Report":
    from bridge.verify.comparison import compare

    with stages_of(mapping.name) as stages, compare(settings, mapping, request, stages) as comparison:
        return comparison.report


def _repaired(settings: Settings, mapping: MappingSettings, request: "Request") -> "Report":
    """Verifies and repairs, and then closes the holes in which no row has turned out to be missing."""
    from bridge.operations.positions import holes
    from bridge.service.wiring import Services
    from bridge.verify.catch_up import Flow
    from bridge.verify.comparison import compare

    services = Services(settings)
    waiting = holes.waiting(editor_of(services, mapping))
    with stages_of(mapping.name) as stages:
        with compare(settings, mapping, request, stages) as before:
            report, repaired = before.report, None
            if before.broken and before.flow is not Flow.THROUGH:
                report.notes.append("Nothing was repaired, since these rows may still arrive.")
            elif before.broken:
                repaired = _repair(editor_of(services, mapping), before, stages)
        if repaired is not None:
            with compare(settings, mapping, replace(request, lists_broken=False), stages) as after:
                report = replace(after.report, repaired=repaired)
    if report.lacks_no_row and any(waiting.values()):
        judged = {vgroup: tuple(filter(report.has_judged, each)) for vgroup, each in waiting.items()}
        has_closed = holes.close_verified(editor_of(services, mapping), judged)
        if causes := {hole.cause for v, each in waiting.items() for hole in each if hole not in judged[v]}:
            report.notes.append(
                f"A hole stays open, since some of its rows could not be judged. `tmq-bridge holes "
                f"{mapping.name}` gives its tables and times, for a `backfill`. To go without those rows: "
                f"`tmq-bridge holes {mapping.name} --accept {min(causes)}`."
            )
        elif has_closed:
            report.notes.append("The holes that were open at the start are closed.")
    return report


def _repair(editor: "CheckpointEditor", comparison: "Verification", stages: Stages) -> dict[str, int]:
    from bridge.operations.positions.repair import RowRepair
    from bridge.repair.named_rows import Cause

    rows = {row: cast(Cause, outcome.label) for row, outcome in comparison.broken.items()}
    stages.stage("Repairing", len(rows))
    repair = RowRepair(editor, rows, comparison.arrived, comparison.stables)
    done, hindrance = 0, None
    for step in repair.run():
        stages.advance(step.rows - done)
        if step.hindrance and step.hindrance != hindrance:
            stages.say(step.hindrance)
        done, hindrance = step.rows, step.hindrance
    asked = {"missing": repair.asked["missing"], "different": repair.asked["different"]}
    return asked | {"extra": repair.asked["extra"]} if editor.mapping.changelog else asked
