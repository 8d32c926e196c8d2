"""Shows on stderr how far `verify` is: a bar on a terminal, and elsewhere a line now and then."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_LINE_PERIOD_S = 10


class Stages:
    def __init__(self, bar: "Progress", mapping: str) -> None:
        self._bar = bar
        self._mapping = mapping
        self._task = bar.add_task(f"{mapping}: Connecting", total=None)
        self._line_at = time.monotonic() + _LINE_PERIOD_S

    def stage(self, name: str, total: int | None) -> None:
        self._bar.remove_task(self._task)
        self._task = self._bar.add_task(f"{self._mapping}: {name}", total=total)
        self.advance(0)

    def advance(self, steps: int) -> None:
        self._bar.advance(self._task, steps)
        if self._bar.disable and time.monotonic() >= self._line_at:
            self._line_at = time.monotonic() + _LINE_PERIOD_S
            (task,) = self._bar.tasks
            self.say(
                task.description + (f", {task.completed:,.0f} of {task.total:,.0f}" if task.total else "")
            )

    def say(self, text: str) -> None:
        self._bar.console.print(text, markup=False, highlight=False, soft_wrap=True)


@contextmanager
def stages_of(mapping: str) -> Iterator[Stages]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        yield Stages(bar, mapping)
