"""Two sites share a topic. How long do its readers wait when one is cut off in mid-transaction?"""

import time
from contextlib import ExitStack, closing

from confluent_kafka import OFFSET_END, Consumer, TopicPartition

from bridge.devstack.bridge_process import BridgeProcess, write_config
from chaos.kinds import Kind
from chaos.rig import Rig, say, wait_for
from testbed.kafka import Kafka
from testbed.proxy import Proxy

_KIND = Kind.STABLE_TOPIC
_TOPIC = f"{_KIND}.meters"
_PRODUCE_API_KEY = b"\0\0"
_BROKER_DEFAULTS = {"transaction.abort.timed.out.transaction.cleanup.interval.ms": 10_000}
# The broker's interval, and some time to abort.
_GRACE_S = 15


def stall(url: str, timeouts_s: list[int]) -> bool:
    with ExitStack() as stack:
        proxy = stack.enter_context(Proxy())
        rig = Rig(
            stack, url, Kafka(proxy=proxy, properties=_BROKER_DEFAULTS), vgroups=1, tables=10, kinds=[_KIND]
        )
        rig.tune(topic={"partitions": 1})
        near = rig.bridge()
        stack.enter_context(rig.writing(0, 2000))
        wait_for(lambda: near.metric("tmq_bridge_rows_total"), "the first site")
        in_time = True
        for timeout_s in timeouts_s:
            kafka = {
                "bootstrap_servers": rig.kafka.proxied_bootstrap_servers,
                "transaction_timeout_s": timeout_s,
            }
            config = write_config(rig.folder / "far.yaml", rig.settings | {"name": "far", "kafka": kafka})
            with BridgeProcess(config) as far:
                wait_for(lambda: far.metric("tmq_bridge_rows_total"), "the second site")
                stall_s = _longest_silence_s(rig, proxy, timeout_s + 20)
                say(f"With a time-out of {timeout_s} s, readers waited {stall_s:.1f} s")
                in_time &= stall_s < timeout_s + _GRACE_S
            proxy.heal()
        return in_time


def _longest_silence_s(rig: Rig, proxy: Proxy, watch_s: float) -> float:
    settings = rig.kafka.admin_properties | {"group.id": "watcher", "isolation.level": "read_committed"}
    with closing(Consumer(settings)) as consumer:
        consumer.assign([TopicPartition(_TOPIC, 0, OFFSET_END)])
        consumer.poll(30)
        # Its rows reach the broker, and it never hears so, so it never commits.
        proxy.swallow_replies(after=lambda data: data[4:6] == _PRODUCE_API_KEY and _TOPIC.encode() in data)
        wait_for(proxy.swallowed.is_set, "the second site's rows", 30)
        proxy.refuse()
        last = started = time.monotonic()
        longest = 0.0
        while (now := time.monotonic()) < started + watch_s:
            longest = max(longest, now - last)
            last = now if consumer.consume(1000, 0.05) else last
        return longest
