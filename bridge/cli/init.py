"""`tmq-bridge init`."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bridge.cli.common import DEFAULT_CONFIG
from bridge.cli.output import say
from bridge.config.base import ConfigError
from bridge.errors import StopError

if TYPE_CHECKING:
    from bridge.operations.setup.preparation import Preparation, UndoableStep

_UNNAMED = "_"


def init(
    config: Annotated[
        Path,
        typer.Option("--config", "-c", envvar="TMQ_BRIDGE_CONFIG", help="The file to write.", metavar="PATH"),
    ] = DEFAULT_CONFIG,
    name: Annotated[
        str | None,
        typer.Option("--name", help="This site's name. Default: from the cluster's id.", metavar="NAME"),
    ] = None,
    tdengine: Annotated[str | None, typer.Option("--tdengine", help="`tdengine.url`.", metavar="URL")] = None,
    user: Annotated[str | None, typer.Option("--user", help="`tdengine.user`.", metavar="USER")] = None,
    password_file: Annotated[
        str | None, typer.Option("--password-file", help="`tdengine.password_file`.", metavar="PATH")
    ] = None,
    kafka: Annotated[
        str | None, typer.Option("--kafka", help="`kafka.bootstrap_servers`.", metavar="BROKERS")
    ] = None,
    redis: Annotated[str | None, typer.Option("--redis", help="`redis.url`.", metavar="URL")] = None,
    schema_registry: Annotated[
        str | None, typer.Option("--schema-registry", help="`schema_registry.url`.", metavar="URL")
    ] = None,
    databases: Annotated[
        list[str] | None,
        typer.Option("--database", help="Only this database. May be repeated.", metavar="DATABASE"),
    ] = None,
    create_tmq_topics: Annotated[
        bool,
        typer.Option("--create-tmq-topics", help="Create the bridge's TMQ topics now, not at the first run."),
    ] = False,
    history: Annotated[
        bool, typer.Option("--history", help="Copy the stored rows of TMQ topics too, as for a database.")
    ] = False,
    from_connector: Annotated[
        Path | None,
        typer.Option(
            "--from-connector",
            help="Write the mapping that replaces TDengine's Kafka connector, from its properties or JSON.",
            metavar="PATH",
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Write a commented configuration for a live server's databases and topics."""
    from bridge.config.load import settings_from
    from bridge.operations.positions.extent import history_note
    from bridge.operations.setup.connector import Connector
    from bridge.operations.setup.discovery import Discovery
    from bridge.operations.setup.preparation import Preparation
    from bridge.operations.setup.template import credentials_left_out, render
    from bridge.tdengine.connect import open_catalog
    from bridge.tdengine.topics import describe_database

    file = config / DEFAULT_CONFIG if config.is_dir() else config
    if file.exists() and not force:
        raise ConfigError(f"{file} exists. Choose another file with -c, or replace it with --force.")
    if not file.parent.is_dir():
        raise ConfigError(f"The folder {file.parent} does not exist. Create it, or choose another with -c.")
    if from_connector and (databases or history):
        raise ConfigError(
            "--from-connector tells the database and the start. Remove --database and --history."
        )
    login = {"url": tdengine, "user": user, "password_file": password_file}
    if connector := from_connector and Connector(from_connector):
        login |= {"url": tdengine or connector.url, "user": user or connector.user}
        # A URL that the user gives may have a login of its own.
        if not (user or password_file or "@" in (tdengine or "")):
            login["password"] = connector.password
    given: dict[str, object] = {
        "name": name or _UNNAMED,
        "tdengine": login,
        "kafka": {"bootstrap_servers": kafka},
        "redis": {"url": redis},
        "schema_registry": schema_registry and {"url": schema_registry},
        "mappings": [],
    }
    settings = settings_from(given, "The options")
    with closing(open_catalog(settings.tdengine)) as catalog:
        if connector:
            proposals = [connector.proposal(describe_database(catalog, connector.database))]
            notes = connector.notes
        else:
            found = Discovery(catalog, databases or (), history)
            proposals, notes = found.proposals, found.notes
        for note in notes:
            say(note, "yellow")
        if not proposals:
            raise StopError("Nothing was written: TDengine has no database. Create one first.")
        topics = [proposal.topic for proposal in proposals]
        _prepare(Preparation(catalog, topics), create_tmq_topics)
        for proposal in proposals:
            if proposal.mapping.start != "history":
                continue
            try:
                say(f"{proposal.mapping.name}: {history_note(catalog, proposal.mapping, proposal.topic)}")
            except StopError as error:
                say(f"{proposal.mapping.name}: {error}", "yellow")
    # The default must never change: a script that writes the file again would get a site with no checkpoints.
    if is_unnamed := settings.name == _UNNAMED:
        settings = settings.model_copy(update={"name": f"site-{topics[0].cluster[-6:]}"})
    try:
        file.write_text(render(settings, proposals), encoding="utf-8")
    except OSError as error:
        raise StopError(f"{file}: {error.strerror}. Choose another file with -c.") from None
    say(f"Wrote {file}, which mirrors {', '.join(topic.name for topic in topics)}.")
    if is_unnamed:
        say(
            f"The site is named {settings.name}, after this TDengine. A separate deployment that uses the "
            "same Kafka or the same Redis needs another --name."
        )
    if variables := credentials_left_out(settings):
        say(f"It holds no secret. Each command will need {', '.join(variables)}, or the key of that name.")
    with_file = "" if file == DEFAULT_CONFIG else f" -c {file}"
    if connector:
        say(connector.handover(with_file))
    say(f"Next: tmq-bridge check{with_file}")


def _prepare(preparation: "Preparation", create: bool) -> None:
    def show(heading: str, steps: "list[UndoableStep]") -> None:
        if steps:
            say("\n".join([heading, *(f"  {step.statement};" for step in steps)]))

    if create:
        preparation.carry_out()
        show("Ran in TDengine:", preparation.steps)
        return
    show("TMQ needs a WAL. Run in TDengine, or repeat with --create-tmq-topics:", preparation.retentions)
    show("The first run creates the bridge's own TMQ topics:", preparation.topics)
    if preparation.obstacle:
        say(preparation.obstacle, "yellow")
