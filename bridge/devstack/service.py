"""The life cycle that the local services share."""

import tempfile
from abc import ABC, abstractmethod
from contextlib import ExitStack
from pathlib import Path
from typing import Self


class Service(ABC):
    """Runs inside a `with` block, in a temporary folder that is removed with it."""

    folder: Path

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            prefix = f"tmq-bridge-{type(self).__name__.lower()}-"
            self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix=prefix)))
            cleanup.callback(self._close)
            self._open()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @abstractmethod
    def _open(self) -> None:
        """Start, and return once clients are served."""

    @abstractmethod
    def _close(self) -> None:
        """End every process. Also called after an `_open` that got only part of the way."""
