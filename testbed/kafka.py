"""Kafka for tests, benchmarks and trials: the demo's, with a proxy in front if one is given."""

from collections.abc import Callable, Mapping

from confluent_kafka.cimpl import NewTopic

from bridge.devstack import kafka as devstack
from testbed.proxy import Proxy

_END_TXN_API_KEY = (26).to_bytes(2, "big")


def ends_transaction(request: bytes) -> bool:
    """Whether a client's plaintext bytes are a commit or an abort: for `Proxy.swallow_replies`."""
    return request[4:6] == _END_TXN_API_KEY and int.from_bytes(request[:4], "big") == len(request) - 4


class Kafka(devstack.Kafka):
    """With a `proxy`, clients of `proxied_bootstrap_servers` reach every broker through it."""

    def __init__(
        self,
        version: str | None = None,
        brokers: int = 1,
        properties: Mapping[str, object] | None = None,
        proxy: Proxy | None = None,
    ) -> None:
        super().__init__(version, brokers, properties)
        self._proxy = proxy
        if proxy:
            self._listeners = {**self._listeners, "PROXIED": "PLAINTEXT"}

    @property
    def proxied_bootstrap_servers(self) -> str:
        return self._addresses("PROXIED")

    @property
    def pids(self) -> list[int]:
        return [broker.process.pid for broker in self._brokers if broker.process]

    def create_topic(self, name: str, partitions: int = 1, config: Mapping[str, str] | None = None) -> None:
        """Create a topic, and wait until its partitions have leaders."""
        admin = self.admin()
        admin.create_topics([NewTopic(name, partitions, config=dict(config or {}))])[name].result()

        def has_leaders() -> bool:
            found = admin.list_topics(name, timeout=30).topics[name].partitions.values()
            return sum(partition.leader >= 0 for partition in found) == partitions

        self._wait_until(has_leaders)

    def _advertised_port(self, listener: str, port: int) -> int:
        return self._proxy.forward(port) if self._proxy and listener == "PROXIED" else port

    def _wait_until(self, ready: Callable[[], bool]) -> None:
        next(broker.process for broker in self._brokers if broker.process).wait_until(ready)
