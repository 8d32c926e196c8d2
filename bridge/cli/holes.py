"""`tmq-bridge holes`."""

from dataclasses import asdict
from enum import StrEnum
from typing import Annotated

import typer

from bridge.cli.common import DEFAULT_CONFIG, ConfigPath, JsonFlag, MappingName, print_json
from bridge.cli.opening import open_editor
from bridge.cli.output import say


class Acceptable(StrEnum):
    """The causes of the holes that can wait for a person. `backfill --cancel` ends the others."""

    BAD_ROW = "bad_row"
    BAD_NAME = "bad_name"
    TAGS = "tags"
    AUDIT = "audit"
    UNVERIFIED = "unverified"
    DELETED_TOPIC = "deleted_topic"


def holes(
    mapping: MappingName = None,
    config: ConfigPath = DEFAULT_CONFIG,
    accept: Annotated[
        Acceptable | None,
        typer.Option("--accept", help="Close the holes of this cause without sending rows.", metavar="CAUSE"),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show which stored rows Kafka may lack, and why. Exits 1 while it may lack any."""
    from bridge.kafka.deletions import deletion_advice
    from bridge.mirror.holes import own_holes
    from bridge.mirror.status import shown
    from bridge.mirror.wording import hole_advice
    from bridge.operations.positions import holes as operations

    editor = open_editor(config, mapping)
    stored = dict(editor.stored.latest)
    if accept is not None:
        accepted = operations.accept(editor, accept.value)
        stored |= accepted
        if not as_json:
            say(
                f"The holes of {accept.value} are closed."
                if accepted
                else f"No hole has the cause {accept.value}."
            )
    found = [
        (vgroup, hole) for vgroup, each in sorted(stored.items()) for hole in shown(each.checkpoint.holes)
    ]
    deleted = editor.deleted_topics()
    if as_json:
        listed = [{"vgroup": vgroup, **asdict(hole)} for vgroup, hole in found]
        print_json({"mapping": editor.name, "holes": listed, "deleted_topics": deleted})
    else:
        for vgroup, hole in found:
            say(f"Vgroup {vgroup}, {hole.cause}: {hole_advice(editor.name, hole)}")
        for topic in deleted:
            say(deletion_advice(editor.name, topic))
        if not (found or deleted):
            say(f"{editor.name} has no open hole.")
    may_lack = any(own_holes(each.checkpoint.holes) for each in stored.values())
    raise typer.Exit(1 if (may_lack or deleted) and accept is None else 0)
