"""Builds the settings from a file or a folder and the environment, and words what is wrong with them."""

import difflib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from pydantic_settings import SettingsError

from bridge.config.base import ConfigError
from bridge.config.document import read_document
from bridge.config.settings import ENV_PREFIX, Settings
from bridge.config.variables import REMEDY, has_variable

Location = tuple[str | int, ...]
Origins = dict[Location, tuple[Path, Location]]
"""For a place in the merged document: its file, and its place there."""

_REMEDIES = {
    "missing": "is required. Add it",
    "model_type": "must hold keys and values",
    "dict_type": "must hold keys and values",
    "tuple_type": "must be a list, with '- ' before each item",
    "string_type": "must be text. Put it in quotes if it is empty, or starts with '{' or '['",
    "string_too_short": "is empty. Give a value, or remove the key",
}


def config_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    try:
        # A mounted ConfigMap keeps its own copies under names that start with a dot.
        names = [file for file in path.iterdir() if not file.name.startswith(".")]
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}. Give a readable YAML file or folder with -c.") from None
    files = sorted(file for file in names if file.suffix.lower() in (".yaml", ".yml", ".json"))
    if not files:
        raise ConfigError(f"{path}: holds no .yaml, .yml or .json file. Add one.")
    return files


def load_settings(path: Path) -> Settings:
    merged: dict[str, Any] = {}
    origins: Origins = {}
    for file in config_files(path):
        _merge(merged, read_document(file), (), file, origins)
    if not merged and not any(name.startswith(f"{ENV_PREFIX}MAPPINGS") for name in os.environ):
        raise ConfigError(f"{path}: is empty. `tmq-bridge init` writes a configuration.")
    return settings_from(merged, path, origins)


def settings_from(merged: dict[str, Any], source: object, origins: Origins | None = None) -> Settings:
    """With the environment on top. `source` is named in a message where `origins` has no file."""
    origins = origins or {}
    # BaseSettings would take a key with an underscore in front for an option of its own.
    problems = [_unknown(origins[key,][0], (key,)) for key in merged if key not in Settings.model_fields]
    problems += _misspelt_variables()
    try:
        settings = Settings(
            **{k: v for k, v in merged.items() if k in Settings.model_fields and v is not None}
        )
    except ValidationError as error:
        problems += [_explain(detail, source, origins) for detail in error.errors()]
    except SettingsError:
        problems.append(
            f"A {ENV_PREFIX} variable names a whole section. Name one key: {ENV_PREFIX}KAFKA__TLS__CA_FILE."
        )
    if problems:
        raise ConfigError("\n".join(problems))
    return settings


def _merge(
    into: dict[str, Any],
    new: dict[str, Any],
    at: Location,
    file: Path,
    origins: Origins,
) -> None:
    for key, value in new.items():
        here = (*at, key)
        origins.setdefault(here, (file, here))
        if here == ("mappings",) and isinstance(value, list) and isinstance(into.get(key) or [], list):
            known = into.get(key) or []
            origins.update({(key, len(known) + i): (file, (key, i)) for i in range(len(value))})
            into[key] = known + value
        elif isinstance(value, dict) and isinstance(into.get(key) or {}, dict):
            into[key] = into.get(key) or {}
            _merge(into[key], value, here, file, origins)
        elif into.get(key) is None:
            into[key] = value
        elif value is not None and into[key] != value:
            raise ConfigError(f"{file}: {_spell(here)}: is also set in {origins[here][0]}. Keep one.")


def _misspelt_variables() -> Iterator[str]:
    # Kubernetes sets variables such as TMQ_BRIDGE_PORT for a Service, so only nested names are judged.
    for variable in os.environ:
        section, nested, _ = variable.removeprefix(ENV_PREFIX).lower().partition("__")
        if variable.startswith(ENV_PREFIX) and nested and section not in Settings.model_fields:
            yield _unknown(variable, (section,))


def _explain(detail: ErrorDetails, where: object, origins: Origins) -> str:
    location: Location = detail["loc"]
    for length in range(len(location), 0, -1):
        if location[:length] in origins:
            where, start = origins[location[:length]]
            location = start + location[length:]
            break
    variable = ENV_PREFIX + "__".join(map(str, location)).upper()
    if variable in os.environ:
        where = variable
    elif variable + "__URL" in os.environ:
        where = f"{where} or {variable}__URL"
    if detail["type"] == "extra_forbidden":
        return _unknown(where, location)
    text = _REMEDIES.get(detail["type"]) or detail["msg"].removeprefix("Value error, ").removeprefix("Input ")
    # The input is only tested, and never shown: it may be a secret.
    if has_variable(detail["input"]):
        text = f"has ${{...}}. {REMEDY}"
    # A rule about several sections has no location.
    return f"{where}: {_spell(location)}: {text}." if location else f"{where}: {text}."


def _unknown(where: object, location: Location) -> str:
    model: type[BaseModel] | None = Settings
    for step in location[:-1]:
        if model is not None and isinstance(step, str):
            model = _model_in(model.model_fields[step].annotation)
    known = list(model.model_fields) if model else []
    close = difflib.get_close_matches(str(location[-1]).lower(), known, n=1)
    remedy = f"Did you mean `{close[0]}`?" if close else f"Known keys: {', '.join(known)}."
    return f"{where}: {_spell(location)}: unknown key. {remedy}"


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)


def _spell(location: Location) -> str:
    # `{password:x}` with no space after the colon is one key, and holds the secret.
    steps = (
        f"[{s}]" if isinstance(s, int) else "." + s.partition(":")[0].partition("=")[0] for s in location
    )
    return "".join(steps).lstrip(".")
