"""Sets the demo up on local services and a scratch database, runs its steps, and removes all of it."""

import signal
import tempfile
import threading
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic import SecretStr
from websockets.exceptions import WebSocketException

from bridge.config.tdengine import TDengineSettings
from bridge.devstack.admin import Admin, StatementError
from bridge.devstack.bridge_process import write_config
from bridge.devstack.demo_steps import MAPPING, METERS_TOPIC, NAME, StepError, Steps, console
from bridge.devstack.kafka import Kafka
from bridge.devstack.process import ServiceError
from bridge.devstack.reader import Reader, ReadError
from bridge.devstack.redis import Redis
from bridge.devstack.simulator import Model, Simulator
from bridge.errors import StopError
from bridge.tdengine.catalog import Catalog
from bridge.tdengine.failover import connect
from bridge.tdengine.own_topics import needed_for

_ADMIN_ERRORS = (StatementError, OSError, WebSocketException)
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run_demo(source: TDengineSettings | None, rows: int, keep: bool) -> bool:
    """Whether each step passed. With no `source`, TDengine is simulated."""
    with ExitStack() as stack:
        if source is None:
            console.print(
                "The source is simulated. Give --config or set TDENGINE_URL to use a real TDengine."
            )
            source = TDengineSettings(url=stack.enter_context(Simulator(Model(vary=False))).url)
            server = "the simulator"
        else:
            source, version = _reach(source)
            server = f"TDengine {version} at {source.url}"
            console.print(f"The source is {server}.")
        database = stack.enter_context(_scratch_database(source))
        try:
            with console.status("Starting Kafka and Redis"):
                kafka, redis = stack.enter_context(Kafka()), stack.enter_context(Redis())
            admin = stack.enter_context(Admin(source))
        except (ServiceError, *_ADMIN_ERRORS) as error:
            raise StopError(f"The demo cannot start: {error}") from None
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tmq-bridge-demo-")))
        config = write_config(folder / "bridge.yaml", _configuration(source, database, kafka, redis))
        reader = Reader(kafka.admin_properties, name=NAME)
        steps = stack.enter_context(closing(Steps(admin, database, config, reader, rows)))
        if passed := _take(steps):
            console.print(f"\nEach step passed on {server}.", style="green")
        if keep:
            console.print(
                f"\nTDengine  {source.url}, database {database}\n"
                f"Kafka     {kafka.bootstrap_servers}, topic {METERS_TOPIC}\n"
                f"Redis     {redis.url}\n"
                f"Metrics   {steps.metrics_url}\n"
                f"Try       tmq-bridge status -c {config}\n"
                "Ctrl-C stops and removes all of it."
            )
            with suppress(KeyboardInterrupt):
                threading.Event().wait()
        return passed


def _take(steps: Steps) -> bool:
    """Stops at the first that fails, since each builds on those before it."""
    for title, step in steps.in_order().items():
        try:
            with console.status(title):
                established = step()
        except (StepError, ServiceError, ReadError, *_ADMIN_ERRORS) as error:
            console.print(f"FAILED  {title}: {error}", style="red")
            return False
        console.print(f"ok      {title}: {established}")
    return True


def _reach(source: TDengineSettings) -> tuple[TDengineSettings, str]:
    """The settings with the one address that answers, and the server's version."""
    if source.native and source.login_token() is not None:
        raise StopError("`demo` can log in with `tdengine.bearer_token` only at a ws:// or wss:// URL.")
    with closing(connect(source)) as session:
        return source.model_copy(update={"url": session.url}), Catalog(lambda: session).dialect().version


@contextmanager
def _scratch_database(source: TDengineSettings) -> Iterator[str]:
    database = f"tmq_bridge_demo_{uuid.uuid4().hex[:12]}"
    is_refused = False
    try:
        try:
            with Admin(source) as admin:
                admin.execute(f"CREATE DATABASE {database} VGROUPS 2 BUFFER 16 KEEP 36500")
        except _ADMIN_ERRORS as error:
            is_refused = isinstance(error, StatementError)
            raise StopError(
                f"The demo cannot create its scratch database: {error}. It needs room for two vgroups, and "
                "a login that may create a database. Put one into a copy of the configuration."
            ) from None
        console.print(f"The demo writes only to the scratch database {database}.\n")
        yield database
    finally:
        if not is_refused:
            _remove(source, database)


def _remove(source: TDengineSettings, database: str) -> None:
    for number in _ENDING_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    try:
        # A new connection, since Ctrl-C may have left a reply unread on the other.
        with Admin(source) as admin:
            admin.drop_database(database)
    except _ADMIN_ERRORS as error:
        topics = (f"DROP TOPIC IF EXISTS {own.name};" for own in needed_for(database, is_query=False))
        raise StopError(
            f"The scratch database could not be removed: {error}. "
            f"Run: {' '.join(topics)} DROP DATABASE IF EXISTS {database};"
        ) from None
    console.print(f"Removed {database} and its TMQ topics.")


def _configuration(source: TDengineSettings, database: str, kafka: Kafka, redis: Redis) -> dict[str, Any]:
    return {
        "name": NAME,
        "tdengine": _as_written(source.model_dump()) | {"session_timeout_s": 6, "create_topics": True},
        "kafka": {"bootstrap_servers": kafka.bootstrap_servers},
        "redis": {"url": redis.url},
        "mappings": [
            {
                "database": database,
                "name": MAPPING,
                "start": "history",
                "kafka_topic": f"{MAPPING}.{{stable}}",
                "meta_topic": f"{MAPPING}-events",
                "topic": {"partitions": 4},
                "audit": {"interval_s": 2, "sweep_period_s": 10},
            }
        ],
    }


def _as_written(value: Any) -> Any:
    """Settings as a file has them. Paths become absolute, since the bridge runs in another folder."""
    if isinstance(value, dict):
        return {key: _as_written(each) for key, each in value.items() if each is not None}
    if isinstance(value, SecretStr):
        return value.get_secret_value()
    return str(value.absolute()) if isinstance(value, Path) else value
