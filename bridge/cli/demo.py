"""`tmq-bridge demo`."""

import os
import signal
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from bridge.config.base import ConfigError
from bridge.config.tdengine import TDengineSettings
from bridge.errors import StopError


def demo(
    config: Annotated[
        Path | None,
        typer.Option("--config", "-c", help="Use this configuration's TDengine and login.", metavar="PATH"),
    ] = None,
    rows: Annotated[int, typer.Option(min=20_000, max=1_000_000, help="Readings to write.")] = 100_000,
    keep: Annotated[bool, typer.Option("--keep", help="Leave everything running until Ctrl-C.")] = False,
) -> None:
    """Mirror sample data through a crash, on local services, and compare.

    Needs Java, Maven and redis-server. TDengine is simulated unless `--config` or TDENGINE_URL names one.
    """
    from bridge.config.load import load_settings
    from bridge.devstack.admin import StatementError
    from bridge.devstack.demo import run_demo
    from bridge.devstack.process import ServiceError

    url = os.getenv("TDENGINE_URL")
    try:
        source = TDengineSettings(url=url) if url and not config else None
    except ValidationError as error:
        raise ConfigError(
            f"TDENGINE_URL: {error.errors()[0]['msg'].removeprefix('Value error, ')}."
        ) from None
    if config:
        source = load_settings(config).tdengine
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        exact = run_demo(source, rows, keep)
    except (ServiceError, StatementError) as error:
        raise StopError(f"The demo failed: {error}") from None
    raise typer.Exit(0 if exact else 1)
