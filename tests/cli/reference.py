"""Rewrites the docs that are made from the code: python -m tests.cli.reference"""

import json
from pathlib import Path
from typing import Annotated, Literal, get_args, get_origin

import typer.main
from pydantic import BaseModel, ByteSize

from bridge.cli.main import app
from bridge.config.base import Tls
from bridge.config.schema import json_schema
from bridge.config.settings import Settings

DOCS = Path(__file__).parents[2] / "docs"
MARK = "<!-- Made by python -m tests.cli.reference -->\n"


def commands(group=None, prefix=""):
    for name, command in (group or typer.main.get_command(app)).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command


def keys(model=Settings, prefix=""):
    """Each key with its field. A section comes before what it holds."""
    for name, field in model.model_fields.items():
        yield prefix + name, field
        if section := _section(field.annotation):
            yield from keys(section, prefix + name + ("[]." if name == "mappings" else "."))


def choices(annotation):
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for part in _parts(annotation) for choice in choices(part)]


def _parts(annotation):
    return get_args(annotation)[:1] if get_origin(annotation) is Annotated else get_args(annotation)


def _section(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_section, _parts(annotation))), None)


def _table(headers, rows):
    lines = [headers, ["---"] * len(headers), *rows]
    return "".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |\n" for line in lines)


def _command(name, command):
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    options = [p for p in command.params if p not in arguments]
    usage = " ".join(["tmq-bridge", name, *(p.metavar for p in arguments)])
    rows = [[f"`{p.metavar.strip('[]')}`", p.help] for p in arguments] + list(map(_option, options))
    table = "\n" + _table(["Argument", "Meaning"], rows) if rows else ""
    return f"\n## {name}\n\n`{usage}`\n\n{' '.join(command.help.split())}\n{table}"


def _option(option):
    value = "" if option.is_flag else f" {option.metavar or 'N'}"
    default = "" if option.is_flag or option.default is None else f" Default `{option.default}`."
    return [", ".join(f"`{flag}{value}`" for flag in option.opts), option.help + default]


def _key(name, field):
    default = None if field.default_factory else field.default
    if field.is_required():
        shown = "required"
    elif isinstance(default, ByteSize):
        shown = f"`{default.human_readable().replace('.0', '')}`"
    elif default in (None, "", {}, ()) or isinstance(default, BaseModel):
        shown = ""
    else:
        shown = f"`{default if isinstance(default, str) else json.dumps(default)}`"
    words = " or ".join(f"`{choice}`" for choice in choices(field.annotation))
    return [f"`{name}`", shown, f"{words}. " * bool(words) + field.description]


def _sections():
    groups = {"Top level": []}
    for name, field in keys():
        section, _, rest = name.partition(".")
        if not rest:
            groups["Top level"].append(_key(name, field))
        elif not rest.startswith("tls."):
            groups.setdefault(f"`{section.removesuffix('[]')}`", []).append(_key(rest, field))
    groups["Any `tls`"] = [_key(name, field) for name, field in keys(Tls)]
    return "".join(
        f"\n## {title}\n\n{_table(['Key', 'Default', 'Meaning'], rows)}" for title, rows in groups.items()
    )


def pages():
    def below_mark(name, text):
        return (DOCS / name).read_text(encoding="utf-8").partition(MARK)[0] + MARK + text

    return {
        "commands.md": below_mark("commands.md", "".join(_command(*pair) for pair in commands())),
        "configuration.md": below_mark("configuration.md", _sections()),
        "config.schema.json": json.dumps(json_schema(), indent=2) + "\n",
    }


if __name__ == "__main__":
    for name, text in pages().items():
        (DOCS / name).write_text(text, encoding="utf-8")
