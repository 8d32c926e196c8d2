"""`tmq-bridge offsets`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from bridge.cli.common import DEFAULT_CONFIG, ConfigPath, JsonFlag, MappingName, Yes, confirm, print_json
from bridge.cli.opening import AnyMapping, editor_of, open_editor, open_mappings
from bridge.cli.output import console, say, styled, table
from bridge.config.base import ConfigError

if TYPE_CHECKING:
    from bridge.operations.positions.moves import Move, OffsetChanges, Position

offsets = typer.Typer(help="Show, move and import positions.", no_args_is_help=True)


@offsets.command("show")
def show(mapping: AnyMapping = None, config: ConfigPath = DEFAULT_CONFIG, as_json: JsonFlag = False) -> None:
    """Show each vgroup's position in Kafka and in Redis, and its WAL."""
    from bridge.operations.positions.show import read_positions

    positions = read_positions(*open_mappings(config, mapping))
    if as_json:
        print_json(asdict(positions))
    else:
        headers = ("Mapping", ">Vgroup", "State", ">In Kafka", ">In Redis", ">WAL begin", ">WAL end")
        rows = (
            (m.name, v.vgroup, styled(v.state), v.kafka_offset, v.redis_offset, v.wal_begin, v.wal_end)
            for m in positions.mappings
            for v in m.vgroups
        )
        console().print(table(headers, rows))
        for note in positions.notes:
            say(note, stderr=True)
        for problem in positions.problems:
            say(problem, "red", stderr=True)
    raise typer.Exit(1 if positions.problems else 0)


@offsets.command("set")
def set_(
    mapping: MappingName = None,
    position: Annotated[
        str | None,
        typer.Argument(
            help="`earliest`, `latest`, or the next offset to read.", metavar="POSITION", show_default=False
        ),
    ] = None,
    config: ConfigPath = DEFAULT_CONFIG,
    vgroup: Annotated[
        list[int] | None, typer.Option("--vgroup", help="Only this vgroup. May be repeated.", metavar="V")
    ] = None,
    force: Annotated[
        bool,
        typer.Option("--force", help="Overrule the checkpoints of another database, or of vanished vgroups."),
    ] = False,
    yes: Yes = False,
) -> None:
    """Move positions, also beside a running bridge. Shows what is repeated or skipped, and asks."""
    from bridge.operations.positions.moves import plan_set

    if position is None:
        # A single argument is the position.
        mapping, position = None, mapping or ""
    wanted = _position(position)
    _carry_out([plan_set(open_editor(config, mapping), wanted, vgroup or (), force)], yes)


@offsets.command("import")
def import_(
    mapping: AnyMapping = None,
    config: ConfigPath = DEFAULT_CONFIG,
    from_group: Annotated[
        str | None, typer.Option("--from-group", help="A TMQ group's committed offsets.", metavar="GROUP")
    ] = None,
    from_topic: Annotated[
        str | None,
        typer.Option(
            "--from-topic",
            help="That group's TMQ topic. Default: the mapping's, or all of its database.",
            metavar="TOPIC",
        ),
    ] = None,
    from_hash: Annotated[
        str | None, typer.Option("--from-hash", help="A Redis hash of offsets by vgroup id.", metavar="KEY")
    ] = None,
    yes: Yes = False,
) -> None:
    """Take positions over: from another consumer, or by default from the bridge's own state in Redis."""
    from bridge.operations.positions import imports

    if from_group is not None and from_hash is not None:
        raise ConfigError("Give --from-group or --from-hash, not both.")
    if from_topic is not None and from_group is None:
        raise ConfigError("--from-topic needs --from-group.")
    services, mappings = open_mappings(config, mapping)
    if len(mappings) != 1 and (from_group is not None or from_hash is not None):
        raise ConfigError("Name the mapping that takes these offsets: `tmq-bridge offsets import MAPPING`.")
    if from_group is not None:
        _carry_out([imports.from_group(editor_of(services, mappings[0]), from_group, from_topic)], yes)
    elif from_hash is not None:
        _carry_out([imports.from_hash(editor_of(services, mappings[0]), from_hash)], yes)
    elif plans := [plan for m in mappings if (plan := imports.from_own_state(editor_of(services, m)))]:
        _carry_out(plans, yes)
    else:
        say("Redis has no position that Kafka lacks. For another consumer's: --from-group or --from-hash.")


def _position(text: str) -> "Position":
    if text.isascii() and text.isdigit():
        return int(text)
    if text.lower() not in ("earliest", "latest"):
        raise ConfigError(f"{text!r} is not a position. Give `earliest`, `latest` or an offset such as 1200.")
    return "earliest" if text.lower() == "earliest" else "latest"


def _carry_out(plans: "list[OffsetChanges]", yes: bool) -> None:
    from bridge.operations.positions.moves import apply

    rows = (
        (plan.editor.name, m.vgroup, m.before, m.after, f"{m.wal.begin} to {m.wal.end}", _effect(m))
        for plan in plans
        for m in plan.moves
    )
    console().print(table(("Mapping", ">Vgroup", ">From", ">To", "WAL", "Effect"), rows))
    for note in dict.fromkeys(note for plan in plans for note in plan.notes):
        say(note, "yellow")
    confirm(yes)
    for plan in plans:
        for vgroup, stored in apply(plan).items():
            paused = ", and stays paused" if stored.checkpoint.state == "paused" else ""
            say(f"{plan.editor.name}: vgroup {vgroup} is at {stored.checkpoint.offset}{paused}.")


def _effect(move: "Move") -> str:
    from bridge.operations.wording import plural

    for verb, versions in (("repeats", move.repeats), ("skips", move.skips)):
        if versions:
            return f"{verb} the rows of {versions:,} WAL {plural('version', versions)}"
    return "none" if move.before is not None else "reads the whole WAL"
