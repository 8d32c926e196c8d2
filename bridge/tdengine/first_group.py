"""Makes a reading's first private group on a thread of its own, while the shared group is joined."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from bridge.errors import BridgeError
from bridge.mirror.ports import FirstGroup, Source, Topic
from bridge.tdengine.catalog import Catalog

_REPLICAS = [f"v{number}_applied/committed" for number in (1, 2, 3, 4)]


def begin_first_group(
    catalog: Catalog, topic: Topic, open_private: Callable[[], Source]
) -> Callable[[], FirstGroup | None]:
    def make() -> FirstGroup | None:
        # The reading makes a group itself if it gets none here, and then reports any lasting error.
        try:
            made_after = _applied_offsets(catalog, topic)
            return FirstGroup(open_private(), made_after) if made_after.keys() == {*topic.vgroups} else None
        except BridgeError:
            return None

    pool = ThreadPoolExecutor(1, "subscriber")
    future = pool.submit(make)
    pool.shutdown(wait=False)
    return future.result


def _applied_offsets(catalog: Catalog, topic: Topic) -> dict[int, int]:
    """They come from the nodes' heartbeats, so they may be too low."""
    offsets = {}
    for vgroup, *replicas in catalog.system("ins_vgroups", ["vgroup_id", *_REPLICAS], db_name=topic.database):
        applied = [(text or "").partition("/")[0] for text in replicas]
        if known := [int(index) for index in applied if index.isdecimal()]:
            offsets[vgroup] = min(known)
    return offsets
