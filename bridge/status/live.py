"""What the running replicas say of themselves, in the form of `/status`."""

from collections.abc import Iterable
from typing import Any

Report = dict[str, Any]


class Live:
    """`has_redis` is False if Redis could not be read, so that replicas may be missing."""

    def __init__(self, replicas: Iterable[Report] = (), has_redis: bool = True) -> None:
        self.replicas = sorted(replicas, key=lambda replica: replica["time"])
        self.has_redis = has_redis

    def mappings(self, name: str) -> list[Report]:
        """Each replica's report on one mapping, with its `owner`."""
        return [
            mapping | {"owner": replica["owner"]}
            for replica in self.replicas
            for mapping in replica["mappings"]
            if mapping["name"] == name
        ]

    def vgroups(self, name: str) -> dict[int, Report]:
        """Gives the claim that counts for each vgroup, with its `owner`.

        That is the newest, since a killed replica's report lasts a few seconds more. But a replica that is
        cut off from TDengine knows no lag, and does not learn that it has lost the vgroup. Its claim yields.
        """
        claims = [
            vgroup | {"owner": mapping["owner"]}
            for mapping in self.mappings(name)
            for vgroup in mapping["vgroups"]
        ]
        return {claim["vgroup"]: claim for claim in sorted(claims, key=lambda c: c["lag"] is not None)}
