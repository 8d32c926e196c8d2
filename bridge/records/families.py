"""A family is what gives a record its name: a supertable, a normal table or a query topic."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from bridge.records.columns import Column, Description


@dataclass(frozen=True, slots=True, eq=False)
class Family:
    name: str
    description: Description = field(default=Description((), ()))
    tags: tuple[Column, ...] = ()
    """Those that are looked up."""
    decimals: Mapping[int, Column] = field(default_factory=dict)
    """By column id. A block's own precision and scale are another column's after a partial insert."""
    lacks_tags: bool = False
    """Its tables were dropped before their look-up."""
    mirrored: bool = True
