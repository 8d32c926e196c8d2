"""What the running replicas say of themselves, in the form of `/status`."""

from collections.abc import Iterable
from typing import Any

Report = dict[str, Any]


class Live:
    def __init__(self, replicas: Iterable[Report] = ()) -> None:
        self.replicas = sorted(replicas, key=lambda replica: replica["time"])

    def mappings(self, name: str) -> list[Report]:
        """Each replica's report on one mapping, with its `owner`."""
        return [
            mapping | {"owner": replica["owner"]}
            for replica in self.replicas
            for mapping in replica["mappings"]
            if mapping["name"] == name
        ]

    def vgroups(self, name: str) -> dict[int, Report]:
        """The newest claim counts, since a killed replica's report lasts a few seconds more."""
        return {
            vgroup["vgroup"]: vgroup | {"owner": mapping["owner"]}
            for mapping in self.mappings(name)
            for vgroup in mapping["vgroups"]
        }
