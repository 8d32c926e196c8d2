"""`tmq-bridge config-schema`."""

from bridge.cli.common import print_json
from bridge.config.schema import json_schema


def config_schema() -> None:
    """Print the configuration's JSON Schema, for editors."""
    print_json(json_schema())
