"""Mirrors a database through a crash while its tables change, on local services, and compares."""

import json
import signal
import tempfile
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from bridge.config.tdengine import TDengineSettings
from bridge.devstack.admin import Admin, StatementError
from bridge.devstack.bridge_process import BridgeProcess, command, write_config
from bridge.devstack.kafka import Kafka
from bridge.devstack.meters import Meters
from bridge.devstack.process import ServiceError
from bridge.devstack.reader import Reader
from bridge.devstack.redis import Redis
from bridge.devstack.simulator import Model, Simulator
from bridge.tdengine.connect import open_catalog

_NAME = "demo"
_MAPPING = "power"
_TOPIC = f"{_MAPPING}.meters"
_TABLES = 200
_VGROUPS = 4
_ROUNDS = 100
_ROUNDS_A_TAG = 20
_PATIENCE_S = 90

console = Console(highlight=False, markup=False, soft_wrap=True)


def run_demo(source: TDengineSettings | None, rows: int, keep: bool) -> bool:
    """Whether Kafka holds exactly what was written. With no `source`, TDengine is simulated."""
    real = source is not None
    with ExitStack() as stack:
        if source is None:
            console.print("The source is simulated. Set TDENGINE_URL to use a real TDengine.")
            source = TDengineSettings(url=stack.enter_context(Simulator(Model(vary=False))).url)
        else:
            console.print(f"The source is TDengine at {source.url}.")
            catalog = open_catalog(source)
            stack.callback(catalog.close)
            catalog.probe()
        with console.status("Starting Kafka and Redis"):
            kafka, redis = stack.enter_context(Kafka()), stack.enter_context(Redis())
        admin = stack.enter_context(Admin(source.url, source.user, source.secret()))
        meters = _create_meters(stack, source, admin)
        config = write_config(
            Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tmq-bridge-demo-"))) / "bridge.yaml",
            {
                "name": _NAME,
                "tdengine": {
                    "url": source.url,
                    "user": source.user,
                    "password": source.secret(),
                    "session_timeout_s": 6,
                },
                "kafka": {"bootstrap_servers": kafka.bootstrap_servers},
                "redis": {"url": redis.url},
                "mappings": [
                    {
                        "database": meters.database,
                        "name": _MAPPING,
                        "kafka_topic": f"{_MAPPING}.{{stable}}",
                        "topic": {"partitions": 4},
                    }
                ],
            },
        )
        bridge = stack.enter_context(BridgeProcess(config))
        reader = Reader(kafka.admin_properties, name=_NAME)
        _mirror(admin, meters, bridge, reader, max(rows // (_TABLES * _ROUNDS), 1))
        exact = _report(meters, reader)
        if real:
            verified = command(config, "verify", _MAPPING, "--append-only")
            console.print(
                f"\n$ tmq-bridge verify {_MAPPING} --append-only\n{verified.stdout}{verified.stderr}".rstrip()
            )
            exact &= verified.returncode == 0
        if keep:
            console.print(
                f"\nTDengine  {source.url}, database {meters.database}\n"
                f"Kafka     {kafka.bootstrap_servers}, topic {_TOPIC}\n"
                f"Redis     {redis.url}\n"
                f"Metrics   http://127.0.0.1:{bridge.port}/metrics\n"
                f"Try       tmq-bridge status -c {config}\n"
                "Ctrl-C stops and removes all of it."
            )
            with suppress(KeyboardInterrupt):
                threading.Event().wait()
        return exact


def _create_meters(stack: ExitStack, source: TDengineSettings, admin: Admin) -> Meters:
    meters = Meters(f"tmq_bridge_demo_{uuid.uuid4().hex[:8]}", _TABLES)
    admin.execute(f"CREATE DATABASE {meters.database} VGROUPS {_VGROUPS} BUFFER 16")

    @stack.callback
    def drop() -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            # Ctrl-C may have left a reply unread on the other connection.
            with Admin(source.url, source.user, source.secret()) as fresh:
                fresh.drop_database(meters.database)
        except (StatementError, OSError):
            console.print(f"The database {meters.database} and its topics could not be dropped.")

    meters.create(admin.execute)
    return meters


def _mirror(admin: Admin, meters: Meters, bridge: BridgeProcess, reader: Reader, rows_a_round: int) -> None:
    # Each round also makes a new table, with one reading.
    total = (rows_a_round * _TABLES + 1) * _ROUNDS
    with Progress(
        TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), console=console
    ) as bars:
        written, mirrored = bars.add_task("Written", total=total), bars.add_task("Mirrored", total=total)
        before_crash = 0

        def progress() -> float:
            count = before_crash + bridge.metric("tmq_bridge_rows_total")
            bars.update(written, completed=meters.written)
            bars.update(mirrored, completed=count)
            return count

        for round_ in range(_ROUNDS):
            meters.write(admin.execute, rows_a_round, range(_TABLES))
            meters.add(admin.execute)
            if round_ % _ROUNDS_A_TAG == _ROUNDS_A_TAG - 1:
                meters.set_tag(admin.execute, round_)
            if round_ == _ROUNDS // 10:
                _await(bridge, lambda: progress() > 0)
            if round_ == _ROUNDS // 2:
                bridge.restart()
                console.print(
                    f"Killed the bridge with SIGKILL at row {meters.written:,}, and started it again."
                )
                before_crash = sum(1 for _ in reader.messages(_TOPIC, settled=False))
            progress()
            time.sleep(0.05)

        def caught_up() -> bool:
            progress()
            return sum(1 for _ in reader.messages(_TOPIC, settled=False)) >= total

        _await(bridge, caught_up)
        bars.update(mirrored, completed=total)
    console.print(f"Meanwhile {_ROUNDS} tables were created, and {len(meters.retagged)} tags were set.")


def _await(bridge: BridgeProcess, ready: Callable[[], bool]) -> None:
    try:
        bridge.process.wait_until(ready, _PATIENCE_S)
    except ServiceError:
        raise bridge.process.failure("did not mirror every row") from None


def _report(meters: Meters, reader: Reader) -> bool:
    console.print("\nA read_committed consumer gets:")
    for record in islice(reader.stream(_TOPIC), 3):
        console.print(f"  {(record.key or b'').decode()}  {json.dumps(record.value)}")
    verdict = meters.judge(reader.stream(_TOPIC))
    console.print(f"\n{verdict}", style="green" if verdict.exact else "red")
    return verdict.exact
