"""What steady fleet writes cost while a bridge that has caught up mirrors them."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from bench.latency import delays_ms, p99
from bench.measure import cpu_s
from bench.shapes import FLEET, Shape
from bench.stage import Stage, await_running
from bridge.devstack.bridge_process import BridgeProcess, release_env

VGROUPS = 8
RATES = {"1,000 rows a second": (10, 0.01), "10,000 rows a second": (1000, 0.1)}
"""The rows of an insert, and the seconds between two."""

_SHAPE = Shape("steady", 0, 1000, FLEET.columns, 1)
_SECONDS = 20


@dataclass(frozen=True, slots=True)
class Load:
    """In cores. The server's includes the inserts themselves."""

    server: float
    bridge: float
    p99_ms: float

    @property
    def total(self) -> float:
        return self.server + self.bridge


def steady_loads(stage: Stage, replicas: int = 1, release: Path | None = None) -> dict[str, Load]:
    """For each rate, through a supertable topic. Each call has a new database, with no other's groups."""
    with ExitStack() as stack:
        database = stack.enter_context(stage.database(_SHAPE, VGROUPS, filled=False))
        topic = stack.enter_context(stage.topic())
        config, env = stage.config(database, topic, stage.url), release_env(release)
        bridges = [stack.enter_context(BridgeProcess(config, env=env)) for _ in range(replicas)]
        await_running(bridges, VGROUPS)
        # The first rows pay for the schema and the tags.
        delays_ms(stage, database, topic, 0, _SHAPE.tables, 1, 2)

        def clocks() -> tuple[float, float]:
            return stage.server_cpu_s(), sum(cpu_s(b.process.pid) for b in bridges)

        loads = {}
        for number, (rate, (rows, period_s)) in enumerate(RATES.items(), 1):
            before, inserts = clocks(), max(round(_SECONDS * stage.scale / period_s), 1)
            delays = delays_ms(stage, database, topic, number * 10**6, rows, period_s, inserts)
            # The planned time, since a slow bridge would otherwise spread its cost over more seconds.
            seconds = inserts * period_s
            server_s, bridge_s = (end - start for start, end in zip(before, clocks(), strict=True))
            loads[rate] = Load(server_s / seconds, bridge_s / seconds, p99(delays))
        return loads
