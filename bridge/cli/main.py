"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import sys
from importlib.metadata import version
from typing import Annotated

import typer

from bridge.cli.backfill import backfill
from bridge.cli.check import check
from bridge.cli.config_schema import config_schema
from bridge.cli.demo import demo
from bridge.cli.holes import holes
from bridge.cli.init import init
from bridge.cli.offsets import offsets
from bridge.cli.pause import pause, resume
from bridge.cli.preview import preview
from bridge.cli.remove import remove
from bridge.cli.run import run
from bridge.cli.status import status
from bridge.cli.verify import verify
from bridge.config.base import ConfigError
from bridge.errors import BridgeError

app = typer.Typer(
    name="tmq-bridge",
    no_args_is_help=True,
    rich_markup_mode="markdown",
    # These tracebacks show local variables, and so passwords.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(init)
app.command()(check)
app.command()(preview)
app.command()(run)
app.command()(status)
app.command()(pause)
app.command()(resume)
app.command()(backfill)
app.command()(holes)
app.command()(remove)
app.command()(config_schema)
app.add_typer(offsets, name="offsets")
app.command()(verify)
app.command()(demo)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"tmq-bridge {version('tmq-kafka-bridge')}")
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Mirrors TDengine's databases and TMQ topics into Kafka, exactly once.

    Exit codes: 0 success, 1 failure or a difference found, 2 bad usage or configuration.
    """


def main() -> None:
    try:
        app(prog_name="tmq-bridge")
    except BridgeError as error:
        print(error, file=sys.stderr)
        sys.exit(2 if isinstance(error, ConfigError) else 1)
