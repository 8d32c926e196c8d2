"""Foresees whether `run` will have its own TMQ topics for a mapping. It creates nothing."""

from dataclasses import dataclass
from typing import Literal

from bridge.mirror.ports import Topic
from bridge.service.wiring import Wiring
from bridge.tdengine.own_topics import missing_topics, names_of, needed_by
from bridge.tdengine.topic_room import creation_obstacle, lack_advice


@dataclass(frozen=True, slots=True)
class Protection:
    state: Literal["protected", "at first run", "cannot run"]
    text: str


def foresee(wiring: Wiring, topic: Topic) -> Protection:
    missing = missing_topics(wiring.catalog, [topic])
    if not missing:
        return Protection("protected", f"It is protected, through {names_of(needed_by(topic))}.")
    if cause := creation_obstacle(wiring.catalog, wiring.settings.tdengine, missing, wiring.ahead()):
        return Protection("cannot run", lack_advice(missing, cause))
    text = f"It will be protected from its first run, which creates {names_of(missing)} in TDengine."
    return Protection("at first run", text)
