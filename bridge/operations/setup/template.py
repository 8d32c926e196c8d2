"""The commented configuration that `init` writes. It holds no secret."""

import json
import re
from collections.abc import Sequence

from bridge.config.mapping import MAPPING_NAME, MappingSettings
from bridge.config.settings import ENV_PREFIX, Settings
from bridge.mirror.ports import Topic
from bridge.operations.setup.discovery import free_name
from bridge.records.names import kafka_topic

_FILE = """\
# Test this file with `tmq-bridge check`. Each key is described in docs/configuration.md.
# A variable such as {prefix}TDENGINE__PASSWORD overrides the key of that name.

# The prefix of groups, transactional ids and stored state. Each site needs its own, and must keep it.
name: {name}

tdengine:
  url: {tdengine}
  user: {user}
  {password}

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

_OPTIONS = """\
    # start: earliest     # the first start: earliest, latest, none, or history to copy stored rows too
    # format: avro        # or json
    # on_bad_row: stop    # or dead_letter
    # on_gap: stop        # when the WAL has expired unread: stop, backfill or skip
"""


def render(settings: Settings, topics: Sequence[Topic]) -> str:
    tdengine, registry = settings.tdengine, settings.schema_registry
    taken = {topic.name for topic in topics}
    mappings = [_mapping(settings, topic, taken) for topic in topics]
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
        mappings="\n".join([mappings[0] + _OPTIONS, *mappings[1:]]),
    )


def _mapping(settings: Settings, topic: Topic, taken: set[str]) -> str:
    mapping = MappingSettings(tmq_topic=topic.name, name="any")
    destination = kafka_topic(settings.name, mapping, topic, "SUPERTABLE").replace(
        "SUPERTABLE", "<supertable>"
    )
    sql = " ".join("".join(c if c.isprintable() else " " for c in topic.sql).split())
    lines = [f"  # {sql}", f"  # Its rows go to {destination}, unless `kafka_topic` names another."]
    lines.append(f"  - tmq_topic: {_scalar(topic.name)}")
    if not MAPPING_NAME.fullmatch(topic.name):
        lines.append(f"    name: {_scalar(free_name(topic.name, taken))}")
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
