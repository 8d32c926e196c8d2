"""Finds settings that still hold a `${VARIABLE}`. The bridge expands none, though many other programs do."""

import re
from collections.abc import Iterator, Mapping

from pydantic import BaseModel, SecretStr

REMEDY = "The bridge expands no variables. Write the value itself, or fill it in first, as with envsubst"
_VARIABLE = re.compile(r"\$\{[^{}]+\}")


def has_variable(value: object) -> bool:
    return isinstance(value, str) and _VARIABLE.search(value) is not None


def variable_warnings(settings: BaseModel) -> list[str]:
    """They name the settings and never show a value, which may be a secret."""
    return [f"`{key}` has ${{...}}, which is taken literally. {REMEDY}." for key in _keys(settings, "")]


def _keys(value: object, key: str) -> Iterator[str]:
    if isinstance(value, BaseModel | Mapping):
        for name, item in dict(value).items():
            if has_variable(name):
                yield key
            else:
                yield from _keys(item, f"{key}.{name}".lstrip("."))
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from _keys(item, f"{key}[{index}]")
    elif has_variable(value.get_secret_value() if isinstance(value, SecretStr) else str(value)):
        yield key
