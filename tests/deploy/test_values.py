"""The chart's values are a promise: a later release may add to them, and must keep those that are here."""

import json

from tests.deploy.chart import CHART, ROOT, documents

SCHEMA = json.loads((CHART / "values.schema.json").read_text())
(DEFAULTS,) = documents(CHART / "values.yaml")


def leaves(schema, default, path=""):
    """A line for each value, with its type and its default."""
    schema = SCHEMA["definitions"][schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    if "properties" not in schema:
        kinds = schema.get("enum") or schema["type"]
        kinds = kinds if isinstance(kinds, str) else "|".join(kinds)
        yield f"{path[1:]}: {kinds}" + ("" if default is None else f" = {json.dumps(default)}")
        return
    assert schema["additionalProperties"] is False, f"{path} accepts unknown keys"
    for key, inner in schema["properties"].items():
        yield from leaves(inner, (default or {}).get(key), f"{path}.{key}")


def test_the_values_are_those_that_were_promised():
    promised = (ROOT / "tests/deploy/values.txt").read_text().splitlines()

    assert sorted(leaves(SCHEMA, DEFAULTS)) == promised


def test_the_manual_names_every_value():
    manual = (ROOT / "docs/deployment.md").read_text()

    assert [key for key in DEFAULTS if f"`{key}`" not in manual and f"`{key}." not in manual] == []
