"""A family is what gives a record its name: a supertable, a normal table or a query topic."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields

from bridge.blocks.columns import Column, Description, Layout, Type
from bridge.columns.choice import Choice


@dataclass(frozen=True, slots=True, eq=False)
class Family:
    """One look-up's answer. It never changes, so what is derived from it can be cached under its identity."""

    name: str
    description: Description = field(default=Description((), ()))
    tags: tuple[Column, ...] = ()
    """Those that are looked up."""
    decimals: Mapping[int, Column] = field(default_factory=dict)
    """By column id. A block's own precision and scale are another column's after a schema change."""
    unmoved_columns: int = 0
    """No column with an id up to this was ever dropped, so blocks state the true scale of these."""
    lacks_ids: bool = False
    """The catalog has no column ids, so `decimals` has only those that blocks have been matched with."""
    lacks_tags: bool = False
    """Its tables were dropped before their look-up."""
    mirrored: bool = True
    is_query: bool = False
    filled: tuple[Column, ...] = ()
    """Unwritten columns whose stored values follow the tags, in a `Table` that stands for one row."""
    table: str = ""
    """The one table that it stands for, where each table has a Kafka topic of its own."""
    choice: Choice = field(default=Choice())
    """What `columns` leaves out of it, and what it calls the rest."""

    def shows(self, layout: Layout, index: int) -> bool:
        """Whether the value of this column of a block may leave TDengine."""
        column = layout.columns[index]
        if self.is_query or not layout.ids:
            return self.choice.allows(column.name)
        return self.choice.allows_written(column.name, type_word(column.type), layout.ids[index])

    @property
    def content(self) -> tuple[object, ...]:
        """Equal for two look-ups that found the same. A family itself is compared by identity, for speed."""
        values = (getattr(self, part.name) for part in fields(self) if part.name != "table")
        return tuple(tuple(value.items()) if isinstance(value, Mapping) else value for value in values)


def type_word(type_: Type) -> str:
    """Gives TDengine's word for a type, with no length or scale."""
    return type_.name.replace("_", " ").removesuffix("64")


TYPE_WORDS = {int(type_): type_word(type_) for type_ in Type}
"""By the code that events have."""
