"""Turns a command's arguments into what its operation needs, importing the clients only then."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bridge.cli.common import find_mapping
from bridge.cli.output import say
from bridge.config.mapping import MappingSettings

if TYPE_CHECKING:
    from bridge.operations.positions.editor import CheckpointEditor
    from bridge.service.wiring import Services

AnyMapping = Annotated[
    str | None,
    typer.Argument(help="A mapping's name. Default: all.", metavar="[MAPPING]", show_default=False),
]


def open_mappings(config: Path, name: str | None) -> "tuple[Services, list[MappingSettings]]":
    from bridge.service.config_watch import load_checked
    from bridge.service.wiring import Services

    settings = load_checked(config)
    return Services(settings), list(settings.mappings) if name is None else [find_mapping(settings, name)]


def open_mapping(config: Path, name: str | None) -> "tuple[Services, MappingSettings]":
    services, _ = open_mappings(config, None)
    return services, find_mapping(services.settings, name)


def open_editor(config: Path, name: str | None) -> "CheckpointEditor":
    return editor_of(*open_mapping(config, name))


def editor_of(services: "Services", mapping: MappingSettings) -> "CheckpointEditor":
    from bridge.operations.positions.editor import CheckpointEditor

    return CheckpointEditor(services, mapping, announce=partial(say, stderr=True))
