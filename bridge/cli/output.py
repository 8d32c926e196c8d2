"""Prints for people. Text from users and servers is never taken for markup."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

# Every command's module imports this one, and `run` prints nothing through it.
if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

STYLES = {
    **dict.fromkeys(("ok", "running"), "green"),
    **dict.fromkeys(("warning", "degraded", "unowned", "unknown"), "yellow"),
    **dict.fromkeys(("failed", "stopped"), "bold red"),
    **dict.fromkeys(("paused", "starting"), "cyan"),
}

# Output to a pipe is given this width, so that no line is wrapped.
_PIPE_WIDTH = 10_000


def console(stderr: bool = False) -> "Console":
    from rich.console import Console

    made = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not made.is_terminal:
        made.width = _PIPE_WIDTH
    return made


def say(text: str, style: str | None = None, stderr: bool = False) -> None:
    from rich.text import Text

    # The terminal wraps, so that a statement can be copied in one piece.
    console(stderr).print(Text(text, style or ""), soft_wrap=True)


def table(headers: Iterable[str], rows: Iterable[Iterable["str | Text | int | None"]]) -> "Table":
    """A header that starts with `>` is of a column of numbers."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header in headers:
        made.add_column(header.lstrip(">"), justify="right" if header[0] == ">" else "left", overflow="fold")
    for row in rows:
        made.add_row(*(c if isinstance(c, Text) else Text("-" if c is None else str(c)) for c in row))
    return made


def styled(word: str | None) -> "Text | None":
    from rich.text import Text

    return None if word is None else Text(word, STYLES.get(word, ""))
