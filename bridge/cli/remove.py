"""`tmq-bridge remove`."""

from contextlib import closing
from typing import Annotated

import typer

from bridge.cli.common import DEFAULT_CONFIG, ConfigPath, Yes, confirm
from bridge.cli.opening import open_services
from bridge.cli.output import console, say, table


def remove(
    mapping: Annotated[
        str,
        typer.Argument(help="A mapping's name, also one that has left the configuration.", metavar="MAPPING"),
    ],
    config: ConfigPath = DEFAULT_CONFIG,
    yes: Yes = False,
) -> None:
    """Remove a mapping's checkpoints, groups and other state. Shows them, and asks. Its records stay."""
    from bridge.operations.removal import MappingRemoval

    services = open_services(config)
    with closing(MappingRemoval(services, mapping)) as removal:
        if not removal.remnants:
            say(f"The site {services.settings.name} has no state of a mapping named {mapping}.")
            return
        console().print(table(("In", "To remove"), ((r.service, r.description) for r in removal.remnants)))
        say(
            f"Its topics of rows, events and dead letters stay, with their schemas. If {mapping} runs again, "
            "it begins as `start` says, and may send rows that those topics have already.",
            "yellow",
        )
        confirm(yes)
        # The question may have been open for a long time.
        removal.check_idle()
        for remnant in removal.remnants:
            remnant.remove()
    say(f"{mapping} is removed.")
