"""A backlog of each shape: the bridge beside the floor and the obvious loop."""

from collections.abc import Callable
from itertools import islice
from statistics import median

from bench import rivals
from bench.measure import Cost, print_head, print_row, spread
from bench.shapes import Shape
from bench.stage import Database, Stage

_OBVIOUS_S = 4
_SAMPLES = 20_000


def throughput(stage: Stage, shapes: list[Shape], vgroup_counts: list[int]) -> None:
    print_head(
        "Shape",
        "Vgroups",
        "Transport",
        "Rows/s",
        "CPU µs a row",
        "Peak MB",
        "Floor µs",
        "Times the floor",
        "Obvious µs",
        "Times less",
    )
    for shape in shapes:
        for vgroups in vgroup_counts:
            with stage.database(shape.scaled(rows=stage.scale), vgroups) as database:
                _compare(stage, database)


def _compare(stage: Stage, database: Database) -> None:
    ours: dict[str, list[Cost]] = {transport: [] for transport in stage.urls}
    floors: dict[str, list[Cost]] = {transport: [] for transport in stage.urls}
    obvious = []
    # In turns, so that a change in the machine's load meets all of them.
    for _ in range(stage.repeats):
        for transport, url in stage.urls.items():
            with stage.topic() as topic:
                ours[transport].append(stage.mirror(database, topic, url))
                samples = [(m.key(), m.value()) for m in islice(stage.reader.messages(topic), _SAMPLES)]
            floors[transport].append(_rival(stage, rivals.floor, database, url, samples))
        if "native" in stage.urls:
            obvious.append(_rival(stage, rivals.obvious, database, stage.urls["native"], []))
    for transport, costs in ours.items():
        print_row(
            [
                database.shape.name,
                database.vgroups,
                transport,
                f"{median(cost.rows_per_s for cost in costs):,.0f}",
                f"{median(cost.cpu_us for cost in costs):.2f}",
                f"{max(cost.peak_mb for cost in costs):.0f}",
                f"{median(cost.cpu_us for cost in floors[transport]):.2f}",
                spread(a.cpu_us / b.cpu_us for a, b in zip(costs, floors[transport], strict=True)),
                f"{median(cost.cpu_us for cost in obvious):.0f}" if obvious else "",
                spread((b.cpu_us / a.cpu_us for a, b in zip(costs, obvious, strict=True)), ".1f")
                if obvious
                else "",
            ]
        )


def _rival(
    stage: Stage,
    rival: Callable[[rivals.Job], Cost],
    database: Database,
    url: str,
    samples: list[tuple[bytes | None, bytes | None]],
) -> Cost:
    with stage.topic() as topic:
        servers = stage.kafka.bootstrap_servers, stage.registry.url
        cost = rivals.run(
            rival, rivals.Job(url, database.name, database.shape, *servers, topic, samples, _OBVIOUS_S)
        )
        stage.check(database.shape, [topic], cost.rows)
        return cost
