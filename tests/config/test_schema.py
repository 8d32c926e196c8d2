import re

import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from bridge.config.schema import json_schema
from tests.cli.reference import DOCS
from tests.config.samples import CLEAN, LEAST, mapping

EDITOR = Draft202012Validator(json_schema())
(DOCUMENTED,) = re.findall(r"```yaml\n(name:.*?)```", (DOCS / "configuration.md").read_text(), re.DOTALL)


def test_it_is_a_json_schema():
    Draft202012Validator.check_schema(json_schema())


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        DOCUMENTED,
        "name: a\ntdengine: {create_topics: false}\nmappings: [{database: power}]",
        "name: a\nmappings: [{database: power, tmq_topic: null}]",
        LEAST + "kafka: {bootstrap_servers: [a, b], tls: true, properties: {linger.ms: 5}}",
        LEAST + "tdengine: {password: 1234}",
        mapping("key: [a, b], commit_bytes: 2MiB, tables: {include: 'd*'}, fields: {line: 7}"),
    ],
)
def test_an_editor_accepts_what_the_bridge_does(load, content):
    load(content)
    EDITOR.validate(YAML(typ="safe").load(content))


@pytest.mark.parametrize(
    "content",
    [
        LEAST + "kafak: {}",
        mapping("on_gap: ignore"),
        mapping("database: power"),
        "mappings: [{name: a}]",
        "name: a\nmappings: [{database: null}]",
    ],
)
def test_an_editor_marks_what_the_bridge_refuses(refusal, content):
    refusal(content)
    assert not EDITOR.is_valid(YAML(typ="safe").load(content))
