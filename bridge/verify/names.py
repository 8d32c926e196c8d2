"""The names that the record format gives to topics, records and fields."""

import hashlib
import re
import string

_WORD = frozenset(string.ascii_letters + string.digits + "_")
_LIKE_AN_ESCAPE = re.compile(r"_x[0-9A-F]{4}")
_AVRO_TYPES = frozenset(("null", "boolean", "int", "long", "float", "double", "bytes", "string"))
_LONGEST_TOPIC = 249


def field_name(label: str) -> str:
    return _avro(label, escape_first=label in ("tbname", "_unset"))


def record_name(template: str | None, family: str) -> str:
    return (template or "tdengine.{stable}").replace("{stable}", _avro(family, family in _AVRO_TYPES))


def topic_name(template: str, **parts: str) -> str:
    name = template.format_map({key: _escaped(text, _WORD | {"-"}, False) for key, text in parts.items()})
    if len(name) <= _LONGEST_TOPIC:
        return name
    tail = "_x" + hashlib.sha256(name.encode()).hexdigest()[:32].upper()
    return name[: _LONGEST_TOPIC - len(tail)] + tail


def _avro(name: str, escape_first: bool) -> str:
    return _escaped(name, _WORD, escape_first or name[:1] in string.digits)


def _escaped(name: str, legal: frozenset[str], escape_first: bool) -> str:
    return "".join(
        f"_x{ord(letter):04X}_"
        if letter not in legal or (escape_first and at == 0) or _LIKE_AN_ESCAPE.match(name, at)
        else letter
        for at, letter in enumerate(name)
    )
