"""Has real consumers decode what the bridge wrote, and exits 1 if a value differs."""

import signal
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from bridge.devstack.process import ServiceError
from chaos.rig import TrialError, say
from readers import clickhouse, connector, flink, jdbc, migration, schemaless, spark, telegraf
from readers.compare import report
from readers.plant import Plant, open_plant

_READERS: dict[str, Callable[[Plant], bool]] = {
    "jdbc": jdbc.trial,
    "schemaless": schemaless.trial,
    "telegraf": telegraf.trial,
    "spark": spark.trial,
    "flink": flink.trial,
    "clickhouse": clickhouse.trial,
}
_WITH_CONNECTOR = {"connector": connector.trial, "migration": migration.trial}
_NAMES = f"Of {', '.join([*_READERS, *_WITH_CONNECTOR])}. Default: all. The last two need --connector."

app = typer.Typer(pretty_exceptions_enable=False, add_completion=False)


@app.command(help=__doc__)
def _main(
    url: Annotated[str, typer.Option(envvar="TDENGINE_URL", help="A real TDengine.")],
    names: Annotated[list[str] | None, typer.Argument(help=_NAMES)] = None,
    plugin: Annotated[
        Path | None,
        typer.Option("--connector", exists=True, file_okay=False, help="The jars of TDengine's connector."),
    ] = None,
) -> None:
    trials = dict(_READERS)
    if plugin:
        trials |= {name: partial(trial, plugin=plugin) for name, trial in _WITH_CONNECTOR.items()}
    elif not names:
        say(f"Without --connector, these do not run: {', '.join(_WITH_CONNECTOR)}")
    for name in names or ():
        if name not in trials:
            raise typer.BadParameter(f"{name} cannot run. {_NAMES}")
    with open_plant(url) as plant:
        verdicts = [_run(name, trials[name], plant) for name in names or trials]
    sys.exit(not all(verdicts))


def _run(name: str, trial: Callable[[Plant], bool], plant: Plant) -> bool:
    try:
        return trial(plant)
    except (TrialError, ServiceError) as error:
        return report(name, [str(error)])
    except (ValueError, ArithmeticError) as error:
        # As for a time in the year 58692. The other readers still get their turn.
        return report(name, [f"A value cannot be read as its type: {error!r}"])


# So that a trial which is told to end still drops its database.
signal.signal(signal.SIGTERM, signal.default_int_handler)
try:
    app()
except ServiceError as error:
    sys.exit(f"FAIL: {error}")
