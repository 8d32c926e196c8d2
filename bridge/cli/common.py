"""What the commands share: options, and the reading of their arguments."""

import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any

import typer

from bridge.config.base import ConfigError
from bridge.config.mapping import MappingSettings
from bridge.config.settings import Settings
from bridge.errors import StopError

DEFAULT_CONFIG = Path("bridge.yaml")

ConfigPath = Annotated[
    Path,
    typer.Option(
        "--config", "-c", envvar="TMQ_BRIDGE_CONFIG", help="A YAML file, or a folder of them.", metavar="PATH"
    ),
]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON.")]
MappingName = Annotated[
    str | None,
    typer.Argument(help="The mapping's name, if there are several.", metavar="[MAPPING]", show_default=False),
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]

_FRACTION = re.compile(r"(?:(?<=:\d\d)|(?<=T\d{6}))[.,](\d+)")


def find_mapping(settings: Settings, name: str | None) -> MappingSettings:
    """Gives the mapping of this name or, with no name, the only one."""
    for mapping in settings.mappings:
        if mapping.name == name or (name is None and len(settings.mappings) == 1):
            return mapping
    names = ", ".join(mapping.name for mapping in settings.mappings) or "none"
    problem = "Name the mapping" if name is None else f"There is no mapping named {name!r}"
    raise ConfigError(f"{problem}. The configuration has: {names}.")


def find_mappings(settings: Settings, name: str | None) -> list[MappingSettings]:
    """Gives the mapping of this name or, with no name, all."""
    return list(settings.mappings) if name is None else [find_mapping(settings, name)]


def confirm(yes: bool) -> None:
    """Raises unless the user agrees."""
    try:
        if yes or typer.confirm("Go on?"):
            return
    except typer.Abort:
        print()
    raise StopError("Nothing was changed. Answer y, or give --yes.")


def parse_time(text: str, precision: int) -> int:
    """Reads ISO 8601, in UTC unless it has an offset, as a count in a database's precision, rounded up."""
    fraction = _FRACTION.search(text)
    try:
        moment = datetime.fromisoformat(_FRACTION.sub("", text.strip()))
    except ValueError:
        raise ConfigError(
            f"{text!r} is not a time. Write it as 2026-01-31 or 2026-01-31T08:00:00Z."
        ) from None
    since = moment.replace(tzinfo=moment.tzinfo or UTC) - datetime(1970, 1, 1, tzinfo=UTC)
    nanoseconds = since // timedelta(seconds=1) * 10**9 + int(
        (fraction[1] if fraction else "").ljust(9, "0")[:9]
    )
    per_tick: int = 1000 ** (2 - precision)
    return -(-nanoseconds // per_tick)


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, ensure_ascii=False))
