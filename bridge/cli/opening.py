"""Turns a command's arguments into what its operation needs, importing the clients only then."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bridge.cli.common import find_mapping, find_mappings
from bridge.cli.output import say
from bridge.config.mapping import MappingSettings

if TYPE_CHECKING:
    from bridge.operations.positions.editor import CheckpointEditor
    from bridge.service.wiring import Services

AnyMapping = Annotated[
    str | None,
    typer.Argument(help="A mapping's name. Default: all.", metavar="[MAPPING]", show_default=False),
]


def open_services(config: Path) -> "Services":
    from bridge.service.config_watch import load_checked
    from bridge.service.wiring import Services

    return Services(load_checked(config))


def open_mappings(config: Path, name: str | None) -> "tuple[Services, list[MappingSettings]]":
    services = open_services(config)
    return services, find_mappings(services.settings, name)


def open_editor(config: Path, name: str | None) -> "CheckpointEditor":
    services = open_services(config)
    return editor_of(services, find_mapping(services.settings, name))


def editor_of(services: "Services", mapping: MappingSettings) -> "CheckpointEditor":
    from bridge.operations.positions.editor import CheckpointEditor

    return CheckpointEditor(services, mapping, announce=partial(say, stderr=True))
