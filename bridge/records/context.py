"""What a mapping's converters and copiers share."""

from dataclasses import dataclass, field, replace
from typing import Self

from bridge.blocks.columns import Description
from bridge.columns.choice import InMemory, LineageStore
from bridge.config.mapping import MappingSettings
from bridge.errors import StopError
from bridge.mirror.ports import Topic
from bridge.output.destinations import Destinations
from bridge.output.sharing import SharedAnswers
from bridge.output.table_lists import TableLists
from bridge.records.choosing import Chooser
from bridge.records.ports import TableCatalog
from bridge.records.publisher import Publisher
from bridge.records.slots import Slots

_SHARED_DESCRIPTIONS = 2000


@dataclass(frozen=True, slots=True)
class MappingContext:
    """Made anew whenever the mapping subscribes. All its workers' threads use it at once."""

    site: str
    mapping: MappingSettings
    topic: Topic
    dead_letter_topic: str
    catalog: TableCatalog
    destinations: Destinations
    publisher: Publisher
    keeps_journal: bool = False
    """Each output also has the entries for the audit's journal."""
    lineages: LineageStore = field(default_factory=InMemory)
    table_lists: TableLists | None = None
    """For a changelog, unless its records are only previewed."""
    chooser: Chooser = field(init=False)
    slots: Slots = field(init=False)
    descriptions: SharedAnswers[Description | None] = field(
        init=False, default_factory=lambda: SharedAnswers(_SHARED_DESCRIPTIONS)
    )

    @property
    def reads_database(self) -> bool:
        """Whether the messages have all rows and events of the database, as for every topic but a query.

        For a supertable topic, the bridge itself leaves out the tables that the topic does not have.
        """
        return self.topic.kind != "query"

    def for_export(self, target: MappingSettings, destinations: Destinations, publisher: Publisher) -> Self:
        """Gives the same records for other topics, which the journal knows nothing of."""
        other = replace(
            self, mapping=target, destinations=destinations, publisher=publisher, keeps_journal=False
        )
        # What `columns` leaves out must follow the same renames.
        object.__setattr__(other, "chooser", self.chooser)
        return other

    def __post_init__(self) -> None:
        object.__setattr__(self, "chooser", Chooser(self.mapping, self.topic, self.catalog, self.lineages))
        object.__setattr__(self, "slots", Slots(self.mapping, self.topic))
        if self.topic.kind == "query" and not (
            self.mapping.tables.allows_all and self.mapping.stables.allows_all
        ):
            raise StopError(
                f"{self.topic.name!r} is a query topic, whose blocks name no table. "
                "Remove `tables` and `stables`, and filter in the topic's WHERE clause."
            )
        if self.mapping.meta_topic and not self.topic.with_meta:
            raise StopError(
                f"`meta_topic` is set, but {self.topic.name!r} has no events. "
                "Create the TMQ topic WITH META, or remove the setting."
            )
        if self.mapping.changelog:
            self._check_changelog()
        if self.mapping.on_partial == "fill" and self.topic.kind == "query":
            raise StopError(
                f"{self.topic.name!r} is a query topic, which shows an unwritten column as NULL. "
                "Remove `on_partial: fill`, or use a supertable topic."
            )

    def _check_changelog(self) -> None:
        if self.topic.kind == "query":
            raise StopError(
                f"{self.topic.name!r} is a query topic, which has no deletes, so it cannot give a changelog. "
                "Mirror the `database`, and choose with `stables` and `columns`."
            )
        if self.topic.kind == "stable" and self.catalog.tag_filter(self.topic):
            raise StopError(
                f"{self.topic.name!r} has a tag filter, so it cannot give a changelog: a table can enter or "
                "leave the filter with no record of its rows. Choose tables by name, with `tables`."
            )
