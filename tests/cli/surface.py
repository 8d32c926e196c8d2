"""The names that users depend on. To record new ones: python -m tests.cli.surface"""

from pathlib import Path

import typer.main

from bridge.cli.main import app
from bridge.telemetry.catalogue import METRICS
from tests.cli.reference import choices, commands, keys

PINNED = Path(__file__).with_suffix(".txt")


def surface():
    yield from (f"option {flag}" for p in typer.main.get_command(app).params for flag in p.opts)
    for name, command in commands():
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        yield " ".join(["command", name, *(p.metavar for p in arguments)])
        for option in (p for p in command.params if p not in arguments):
            yield from (f"option {name} {flag}" + " VALUE" * (not option.is_flag) for flag in option.opts)
            yield from [f"variable {name} {option.envvar}"] if option.envvar else []
    for name, field in keys():
        yield f"key {name}" + " (required)" * field.is_required()
        yield from (f"choice {name} {choice}" for choice in choices(field.annotation))
    for metric in METRICS:
        yield " ".join(["metric", metric.prometheus_name, metric.otel_name, metric.kind, *metric.labels])


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in sorted(surface())))
