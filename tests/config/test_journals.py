"""An audit's journal has a topic of its own."""

import re

import pytest


def site(*mappings, more=""):
    return f"name: a\n{more}\nmappings: [{', '.join(f'{{{mapping}}}' for mapping in mappings)}]\n"


def journal(topic):
    return f"database: power, audit: {{journal_topic: {topic}}}"


@pytest.mark.parametrize(
    ("text", "use"),
    [
        (site(journal("j"), "database: water, audit: {journal_topic: j}"), "the journal of water"),
        (site(journal("tmq-bridge.a.audit.water"), "database: water"), "the journal of water"),
        (site(journal("tmq-bridge.a.checkpoints")), "the checkpoints"),
        (site(journal("j"), more="kafka: {schemas_topic: j}"), "the schemas"),
        (site(journal("tmq-bridge.a.dead-letters")), "the dead letters of power"),
        (site("database: power, meta_topic: tmq-bridge.a.audit.power"), "the events of power"),
        (site(journal("power.journal")), "rows of power"),
        (site(journal("t"), "tmq_topic: t, audit: off"), "rows of t"),
        (site(journal("t.j"), "tmq_topic: t"), "rows of t"),
        (site(journal("a.x-y"), "tmq_topic: t, kafka_topic: '{name}.{database}-{stable}'"), "rows of t"),
        (site("database: power, kafka_topic: 'tmq-bridge.{name}.audit.{topic}'"), "rows of power"),
    ],
)
def test_a_shared_one_is_refused_with_the_remedy(refusal, text, use):
    assert re.match(rf"bridge\.yaml: \S+ is the .*{use}.* power an `audit\.journal_topic`", refusal(text))


@pytest.mark.parametrize(
    "text",
    [
        site(journal("j"), "database: water, audit: {mode: off, journal_topic: j}"),
        site(journal("power"), "tmq_topic: t"),
        site(journal("powerxj")),
        site(journal("power.audit.journal")),
        site("tmq_topic: t, kafka_topic: 'tmq-bridge.{name}.{database}.{stable}'"),
    ],
)
def test_a_name_that_only_resembles_another_is_accepted(load, text):
    assert load(text).audited_mappings
