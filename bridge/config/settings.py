"""The whole configuration, and the names that follow from it."""

import re
from typing import Self

from pydantic import Field, ValidationInfo, field_validator, model_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from bridge.config.base import is_kafka_topic
from bridge.config.journals import refuse_shared_journals, topic_part
from bridge.config.mapping import NOTE_TOPICS, MappingSettings
from bridge.config.services import HttpSettings, KafkaSettings, LogSettings, RedisSettings, RegistrySettings
from bridge.config.tdengine import TDengineSettings

ENV_PREFIX = "TMQ_BRIDGE_"


def _with_topics_named(mapping: MappingSettings, site: str) -> MappingSettings:
    """Fills in the templates of its topics that hold no rows, so that all else sees plain names."""
    source, named = topic_part(mapping.source), {}
    for key in NOTE_TOPICS:
        if template := getattr(mapping, key):
            named[key] = template.format(name=site, topic=source)
            if not is_kafka_topic(named[key]):
                raise ValueError(f"`{key}` of {mapping.name} comes to over 249 characters. Shorten it")
    rows = (mapping.kafka_topic or "").replace("{name}", site).replace("{topic}", source)
    if named.get("heartbeat_topic") in (named.get("meta_topic", ""), rows):
        raise ValueError(
            f"`heartbeat_topic` of {mapping.name} also holds rows or events. Give it a topic of its own"
        )
    return mapping.model_copy(update=named)


class Settings(BaseSettings):
    """Configuration of tmq-bridge."""

    model_config = SettingsConfigDict(
        env_prefix=ENV_PREFIX,
        env_nested_delimiter="__",
        env_ignore_empty=True,
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,
    )

    name: str = Field(
        description="This site's name: the prefix of groups, transactional ids and stored state."
    )
    tdengine: TDengineSettings = Field(TDengineSettings(), description="The source.")
    kafka: KafkaSettings = Field(
        KafkaSettings(), description="The destination, which also keeps checkpoints."
    )
    redis: RedisSettings = Field(RedisSettings(), description="Keeps offsets and live status.")
    schema_registry: RegistrySettings | None = Field(None, description="Without one, schemas go to a topic.")
    http: HttpSettings = Field(HttpSettings(), description="Health, metrics and status routes.")
    log: LogSettings = Field(LogSettings(), description="Logs, written to standard error.")
    mappings: tuple[MappingSettings, ...] = Field(description="The databases and TMQ topics to mirror.")

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings

    @field_validator("name")
    @classmethod
    def _plain_name(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
            raise ValueError("use up to 64 ASCII letters, digits, '_' or '-', and no dots")
        return name

    @field_validator("mappings")
    @classmethod
    def _distinct(cls, mappings: tuple[MappingSettings, ...]) -> tuple[MappingSettings, ...]:
        names = [mapping.name for mapping in mappings]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"two mappings are named {name!r}. Remove one, or give each its own `name`")
        return mappings

    @field_validator("mappings")
    @classmethod
    def _named_topics(
        cls, mappings: tuple[MappingSettings, ...], info: ValidationInfo
    ) -> tuple[MappingSettings, ...]:
        site = info.data.get("name")
        return tuple(_with_topics_named(mapping, site) for mapping in mappings) if site else mappings

    @model_validator(mode="after")
    def _own_journals(self) -> Self:
        refuse_shared_journals(self)
        return self

    @property
    def audited_mappings(self) -> list[MappingSettings]:
        return [mapping for mapping in self.mappings if mapping.audit.mode != "off"]

    @property
    def checkpoint_topic(self) -> str:
        return self.kafka.checkpoint_topic or f"tmq-bridge.{self.name}.checkpoints"

    @property
    def schemas_topic(self) -> str:
        return self.kafka.schemas_topic or f"tmq-bridge.{self.name}.schemas"

    @property
    def kafka_group(self) -> str:
        return self.kafka.group_id or f"tmq-bridge.{self.name}"

    @property
    def transactional_id_prefix(self) -> str:
        return self.kafka.transactional_id_prefix or f"tmq-bridge.{self.name}"

    @property
    def topics_without_rows(self) -> set[str]:
        topics = {self.checkpoint_topic, self.schemas_topic, *self.tables_topics}
        for mapping in self.mappings:
            topics |= {self.journal_topic(mapping), self.dead_letter_topic(mapping)}
            topics.update(filter(None, [mapping.meta_topic, mapping.heartbeat_topic]))
        return topics

    @property
    def tables_topics(self) -> list[str]:
        return [self.tables_topic(mapping) for mapping in self.mappings if mapping.changelog]

    def tables_topic(self, mapping: MappingSettings) -> str:
        """Lists a changelog's tables. It is written with the checkpoints, and named after their topic."""
        return f"{self.checkpoint_topic}.{mapping.name}.tables"

    def dead_letter_topic(self, mapping: MappingSettings) -> str:
        return mapping.dead_letter_topic or f"tmq-bridge.{self.name}.dead-letters"

    def journal_topic(self, mapping: MappingSettings) -> str:
        return mapping.audit.journal_topic or f"tmq-bridge.{self.name}.audit.{mapping.name}"

    def tmq_group(self, mapping: MappingSettings) -> str:
        return f"{self.name}.{mapping.name}"
