"""The commented configuration that `init` writes. It holds no secret."""

import json
import re
from collections.abc import Sequence

from bridge.config.settings import ENV_PREFIX, Settings
from bridge.operations.setup.discovery import Proposal
from bridge.records.names import kafka_topic

_FILE = """\
# Test this file with `tmq-bridge check`. Each key is described in docs/configuration.md.
# A variable such as {prefix}TDENGINE__PASSWORD overrides the key of that name.

# The prefix of groups, transactional ids and stored state. Under another name, the bridge starts anew.
# Replicas share it. A separate deployment needs its own if it uses the same Kafka or the same Redis.
name: {name}

tdengine:
  url: {tdengine}
  user: {user}
  {password}
  # create_topics: false   # forbids the bridge to create its two TMQ topics for each database

kafka:
  bootstrap_servers: {kafka}
  # tls: true
  # sasl: {{mechanism: scram-sha-512, user: bridge, password_file: /run/secrets/kafka}}

redis:
  url: {redis}

# Without a registry, schemas go to a Kafka topic, where SQL engines do not find them.
{registry}

mappings:
{mappings}"""

_START = """\
    # start: {start:<12}# the first start: history (every stored row), earliest (the WAL), latest or none
"""
_FORMAT = """\
    # format: avro        # or json, connect-json, line, tdengine-json, tdengine-line
"""
_OPTIONS = """\
    # changelog: false    # true sends deletes and new tags among the rows, for an exact copy
    # on_bad_row: dead_letter   # or stop
    # on_gap: stop        # when the WAL has expired unread: stop, backfill or skip
"""


def render(settings: Settings, proposals: Sequence[Proposal]) -> str:
    tdengine, registry = settings.tdengine, settings.schema_registry
    mappings = [_mapping(settings, proposal) for proposal in proposals]
    given = proposals[0].mapping.model_fields_set
    if "start" not in given:
        mappings[0] += _START.format(start=proposals[0].mapping.start)
    if "format" not in given:
        mappings[0] += _FORMAT
    mappings[0] += _OPTIONS
    file = tdengine.password_file
    return _FILE.format(
        prefix=ENV_PREFIX,
        name=_scalar(settings.name),
        tdengine=_scalar(tdengine.url),
        user=_scalar(tdengine.user),
        password=f"password_file: {_scalar(str(file.absolute()))}"
        if file
        else "# password_file: /run/secrets/tdengine",
        kafka=_scalar(settings.kafka.bootstrap_servers),
        redis=_scalar(settings.redis.url),
        registry=f"schema_registry:\n  url: {_scalar(registry.url)}"
        if registry
        else "# schema_registry:\n#   url: http://localhost:8081",
        mappings="\n".join(mappings),
    )


def _mapping(settings: Settings, proposal: Proposal) -> str:
    mapping, topic = proposal.mapping, proposal.topic
    destination = kafka_topic(settings.name, mapping, topic, "SUPERTABLE").replace(
        "SUPERTABLE", "<supertable>"
    )
    sql = " ".join("".join(c if c.isprintable() else " " for c in topic.sql).split())
    unless = "" if mapping.kafka_topic else ", unless `kafka_topic` names another"
    lines = [
        f"  # {sql or 'Supertables and normal tables, those made later too.'}",
        f"  # Its rows go to {destination}{unless}.",
        f"  - {'database' if mapping.database else 'tmq_topic'}: {_scalar(mapping.source)}",
    ]
    if mapping.name != mapping.source:
        lines.append(f"    name: {_scalar(mapping.name)}")
    for key, patterns in (("stables", mapping.stables), ("tables", mapping.tables)):
        if patterns.exclude:
            lines += [f"    {key}:", "      exclude:   # the topics above read these"]
            lines += [f"        - {_scalar(name)}" for name in patterns.exclude]
    for key in ("kafka_topic", "format", "timestamp_unit", "truncate_timestamps", "start"):
        if key in mapping.model_fields_set:
            value = getattr(mapping, key)
            lines.append(f"    {key}: {'true' if value is True else _scalar(value)}")
    return "\n".join(lines) + "\n"


def _scalar(text: str) -> str:
    is_plain = re.fullmatch(r"[\w/]([\w./:,-]*[\w/])?", text, re.ASCII) and text.lower() != "null"
    return text if is_plain else json.dumps(text, ensure_ascii=not text.isprintable())


def credentials_left_out(settings: Settings) -> list[str]:
    """The variables for those that came in a URL, and so would be lost."""
    secrets = {
        "TDENGINE__PASSWORD": settings.tdengine.password,
        "TDENGINE__TOKEN": settings.tdengine.token,
        "REDIS__USER": settings.redis.user,
        "REDIS__PASSWORD": settings.redis.password,
        "SCHEMA_REGISTRY__USER": settings.schema_registry and settings.schema_registry.user,
        "SCHEMA_REGISTRY__PASSWORD": settings.schema_registry and settings.schema_registry.password,
    }
    return [ENV_PREFIX + key for key, secret in secrets.items() if secret]
