"""A `${VARIABLE}` is never expanded, and never passes unremarked."""

import pytest

from bridge.config.base import ConfigError
from bridge.config.load import settings_from
from bridge.operations.checks.offline import check_settings


def warnings(mapping=(), **sections):
    document = {"name": "plant", "mappings": [{"database": "power", **dict(mapping)}]} | sections
    return [found.text for found in check_settings(settings_from(document, "f")) if found.test == "variables"]


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({"mapping": {"fields": {"site": "${SITE}"}}}, "mappings[0].fields.site"),
        ({"mapping": {"fields": {"${SITE}": "a"}}}, "mappings[0].fields"),
        ({"mapping": {"columns": {"exclude": ["a", "${SITE:-b}"]}}}, "mappings[0].columns.exclude[1]"),
        ({"tdengine": {"password": "x${SITE}"}}, "tdengine.password"),
        ({"kafka": {"properties": {"client.id": "${SITE}"}}}, "kafka.properties.client.id"),
    ],
)
def test_a_warning_names_the_setting_and_not_its_value(settings, key):
    (text,) = warnings(**settings)

    assert text.startswith(f"`{key}` has ${{...}}") and "SITE" not in text


def test_other_dollars_and_braces_get_none():
    assert warnings({"fields": {"price": "$5 {each}"}, "kafka_topic": "{name}.{stable}"}) == []


@pytest.mark.parametrize("sections", [{"name": "${SITE}"}, {"http": {"port": "${PORT}"}}])
def test_a_value_that_is_refused_names_the_variable_as_the_cause(sections):
    with pytest.raises(ConfigError, match="The bridge expands no variables"):
        warnings(**sections)
