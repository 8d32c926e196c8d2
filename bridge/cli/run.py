"""`tmq-bridge run`."""

import logging
import os
from typing import Annotated

import typer

from bridge.cli.common import DEFAULT_CONFIG, ConfigPath


def run(
    config: ConfigPath = DEFAULT_CONFIG,
    exit_on_stop: Annotated[
        bool, typer.Option("--exit-on-stop", help="Exit 1 when a mapping stops.")
    ] = False,
    wait_for_config: Annotated[
        bool,
        typer.Option(
            "--wait-for-config", help="Wait for a wrong configuration to be corrected, as a sidecar must."
        ),
    ] = False,
) -> None:
    """Mirror until SIGTERM. A changed configuration applies by itself, or on SIGHUP."""
    from bridge.service.process import Process

    code = Process(config, exit_on_stop, wait_for_config).run()
    logging.shutdown()
    # The client libraries' own clean-up waits for servers that may be gone.
    os._exit(code)
