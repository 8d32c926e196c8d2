"""The outcome of a test. The field names are those of `check --json`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from bridge.errors import BridgeError
from bridge.mirror.troubles import with_remedy

Result = Literal["ok", "warning", "failed"]


@dataclass(frozen=True, slots=True)
class Finding:
    subject: str
    """A service, `configuration`, `mappings` for several together, or `mapping <name>`."""
    test: str
    result: Result
    text: str


class Findings:
    """Collects the findings of one subject."""

    def __init__(self, subject: str) -> None:
        self.all: list[Finding] = []
        self._subject = subject

    def add(self, test: str, result: Result, text: str) -> None:
        self.all.append(Finding(self._subject, test, result, text))

    @contextmanager
    def testing(self, test: str, remedy: str = "") -> Iterator[None]:
        """An error fails the test and ends the block. `remedy` is for one that only says what happened."""
        try:
            yield
        except BridgeError as error:
            self.add(test, "failed", with_remedy(str(error), remedy))
