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

DEFAULT_CONFIG = Path("bridge.yaml")

ConfigPath = Annotated[
    Path,
    typer.Option(
        "--config", "-c", envvar="TMQ_BRIDGE_CONFIG", help="A YAML file, or a folder of them.", metavar="PATH"
    ),
]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON.")]
MappingName = Annotated[str, typer.Argument(help="The mapping's name.", metavar="MAPPING")]

_FRACTION = re.compile(r"(?:(?<=:\d\d)|(?<=T\d{6}))[.,](\d+)")


def find_mapping(settings: Settings, name: str) -> MappingSettings:
    for mapping in settings.mappings:
        if mapping.name == name:
            return mapping
    names = ", ".join(mapping.name for mapping in settings.mappings) or "none"
    raise ConfigError(f"There is no mapping named {name!r}. The configuration has: {names}.")


def parse_time(text: str, precision: int) -> int:
    """ISO 8601, in UTC unless it has an offset, as a count in a database's precision, rounded up."""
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
