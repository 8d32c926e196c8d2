"""Several Redis servers that fail over: under Sentinels, or as a cluster."""

from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot
from redis.retry import Retry

from bridge.devstack.process import LOOPBACK, Process, free_port, program
from bridge.devstack.service import Service
from testbed.certificates import Certificates

# How long a server must be silent to count as down.
_DOWN_MS = 1000


class _Group(Service):
    """Every server speaks only TLS, and demands a client certificate. A server is known by its port."""

    def __init__(self, certificates: Certificates) -> None:
        self.servers: dict[int, Process] = {}
        self._certificates = certificates

    @property
    @abstractmethod
    def urls(self) -> list[str]:
        """What the bridge is given."""

    @abstractmethod
    def master_of(self, key: str) -> int:
        """The server that takes this key's writes now."""

    @property
    @abstractmethod
    def data_ports(self) -> list[int]:
        pass

    def client(self, port: int, **options: Any) -> Any:
        """Of one server. It may do anything, and decodes replies."""
        client = self._certificates.client
        files = {"ca_certs": self._certificates.ca, "certfile": client.certificate, "keyfile": client.key}
        options |= {f"ssl_{option}": str(path) for option, path in files.items()}
        retry = Retry(NoBackoff(), 0)
        return redis.Redis(
            LOOPBACK, port, ssl=True, decode_responses=True, retry=retry, protocol=2, **options
        )

    def add_user(self, user: str, password: str, *rights: str) -> None:
        for port in self.data_ports:
            self.client(port).execute_command("ACL SETUSER", user, "on", f">{password}", *rights)

    def _start(self, port: int, *lines: str, flags: tuple[str, ...] = ()) -> None:
        (folder := self.folder / str(port)).mkdir()
        server = self._certificates.server
        common = [f"bind {LOOPBACK}", "port 0", f"tls-port {port}", f'dir "{folder}"', "tls-replication yes"]
        common += [f'tls-cert-file "{server.certificate}"', f'tls-key-file "{server.key}"']
        common += [f'tls-ca-cert-file "{self._certificates.ca}"']
        (config := folder / "redis.conf").write_text("\n".join([*common, *lines, ""]))
        command = [program("redis-server"), str(config), *flags]
        self.servers[port] = Process(command, folder / "redis.log")

    def _start_data(self, port: int, *lines: str) -> None:
        self._start(port, 'save ""', "repl-diskless-sync-delay 0", *lines)
        self._await(port, lambda client: client.ping())

    def _await(self, port: int, ready: Callable[[Any], object], **options: Any) -> None:
        def is_ready() -> bool:
            with suppress(redis.ConnectionError), self.client(port, **options) as client:
                return bool(ready(client))
            return False

        self.servers[port].wait_until(is_ready)

    def _await_replica(self, port: int) -> None:
        self._await(port, lambda client: client.info("replication").get("master_link_status") == "up")

    def _close(self) -> None:
        for process in self.servers.values():
            process.kill()


class SentinelRedis(_Group):
    """A master, its replica, and three Sentinels, which demand `sentinel_password`."""

    master_name = "plant"
    sentinel_password = "watchful"

    def __init__(self, certificates: Certificates) -> None:
        super().__init__(certificates)
        self.sentinel_ports = [free_port() for _ in range(3)]
        self._data_ports = [free_port(), free_port()]

    @property
    def urls(self) -> list[str]:
        return [f"rediss://{LOOPBACK}:{port}" for port in self.sentinel_ports]

    @property
    def data_ports(self) -> list[int]:
        return self._data_ports

    def master_of(self, key: str) -> int:
        sentinel = self.client(self.sentinel_ports[-1], password=self.sentinel_password)
        return int(sentinel.sentinel_masters()[self.master_name]["port"])

    def _open(self) -> None:
        (master, replica), name = self._data_ports, self.master_name
        self._start_data(master)
        self._start_data(replica, f"replicaof {LOOPBACK} {master}")
        self._await_replica(replica)
        for port in self.sentinel_ports:
            lines = [
                f"sentinel monitor {name} {LOOPBACK} {master} 2",
                f"requirepass {self.sentinel_password}",
            ]
            lines += [f"sentinel down-after-milliseconds {name} {_DOWN_MS}"]
            lines += [f"sentinel failover-timeout {name} {3 * _DOWN_MS}"]
            self._start(port, *lines, flags=("--sentinel",))

        def knows_all(sentinel: Any) -> bool:
            state = sentinel.sentinel_masters()[name]
            return (state["num-other-sentinels"], state["num-slaves"]) == (2, 1)

        for port in self.sentinel_ports:
            self._await(port, knows_all, password=self.sentinel_password)


class ClusterRedis(_Group):
    """Masters that share the slots, with a replica each if there are several."""

    def __init__(self, certificates: Certificates, shards: int = 3) -> None:
        super().__init__(certificates)
        self._masters = [free_port() for _ in range(shards)]
        self._replicas = {free_port(): master for master in self._masters if shards > 1}

    @property
    def urls(self) -> list[str]:
        return [f"rediss://{LOOPBACK}:{port}" for port in self._masters]

    @property
    def data_ports(self) -> list[int]:
        return [*self._masters, *self._replicas]

    def master_of(self, key: str) -> int:
        alive = next(port for port in self.data_ports if self.servers[port].running)
        slots, slot = self.client(alive).execute_command("CLUSTER", "SLOTS"), key_slot(key.encode())
        return next(int(master[1]) for first, last, master, *_ in slots if first <= slot <= last)

    def _open(self) -> None:
        bus = {port: free_port() for port in self.data_ports}
        for port in self.data_ports:
            lines = ["cluster-enabled yes", "tls-cluster yes", f"cluster-port {bus[port]}"]
            lines += [f"cluster-node-timeout {_DOWN_MS}", f"cluster-announce-ip {LOOPBACK}"]
            # A replica may take over however long it has been cut off, as on a busy machine.
            self._start_data(port, *lines, "cluster-replica-validity-factor 0")
        first, shards = self._masters[0], len(self._masters)
        for index, port in enumerate(self._masters):
            start, end = (REDIS_CLUSTER_HASH_SLOTS * i // shards for i in (index, index + 1))
            self._cluster(port, "ADDSLOTSRANGE", start, end - 1)
            self._cluster(port, "SET-CONFIG-EPOCH", index + 1)
        for port in self.data_ports[1:]:
            self._cluster(port, "MEET", LOOPBACK, first, bus[first])
        ids = {port: self._cluster(port, "MYID") for port in self.data_ports}
        for port, master in self._replicas.items():
            self._await_nodes(port, f"{ids[master]} ", 1)
            self._cluster(port, "REPLICATE", ids[master])
        for port in self._replicas:
            self._await_replica(port)
        for port in self.data_ports:
            self._await_nodes(port, "slave ", len(self._replicas))
            self._await(port, lambda client: "cluster_state:ok" in client.execute_command("CLUSTER", "INFO"))

    def _await_nodes(self, port: int, text: str, times: int) -> None:
        self._await(port, lambda client: client.execute_command("CLUSTER", "NODES").count(text) >= times)

    def _cluster(self, port: int, *arguments: str | int) -> Any:
        with self.client(port) as client:
            return client.execute_command("CLUSTER", *arguments)
