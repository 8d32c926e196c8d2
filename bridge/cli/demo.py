"""`tmq-bridge demo`."""

import os
import signal
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from bridge.config.base import ConfigError
from bridge.config.settings import ENV_PREFIX
from bridge.config.tdengine import TDengineSettings


def demo(
    config: Annotated[
        Path | None,
        typer.Option("--config", "-c", help="Use this configuration's TDengine and login.", metavar="PATH"),
    ] = None,
    rows: Annotated[int, typer.Option(min=20_000, max=1_000_000, help="Readings to write.")] = 100_000,
    keep: Annotated[bool, typer.Option("--keep", help="Leave everything running until Ctrl-C.")] = False,
) -> None:
    """Establish that the bridge works with a TDengine server. Exits 1 if a step fails.

    It tries history, new tables, tag changes, a crash, column changes, the audit, a repair and `verify`, in a
    scratch database that it removes. The login must be allowed to create that, and two TMQ topics.

    It starts a Kafka and a Redis of its own, and needs Java, Maven and redis-server for them. TDengine is
    simulated unless `--config` or TDENGINE_URL names one.
    """
    from bridge.devstack.demo import run_demo

    source = _source(config)
    # In the demo's own processes, these would overrule its Kafka, Redis and mapping with the user's.
    for name in [name for name in os.environ if name.upper().startswith(ENV_PREFIX)]:
        del os.environ[name]
    # These unwind like Ctrl-C, so that the scratch database is removed.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    raise typer.Exit(0 if run_demo(source, rows, keep) else 1)


def _source(config: Path | None) -> TDengineSettings | None:
    from bridge.config.load import load_settings

    if config is not None:
        return load_settings(config).tdengine
    if not (url := os.getenv("TDENGINE_URL")):
        return None
    try:
        return TDengineSettings(url=url)
    except ValidationError as error:
        raise ConfigError(
            f"TDENGINE_URL: {error.errors()[0]['msg'].removeprefix('Value error, ')}."
        ) from None
