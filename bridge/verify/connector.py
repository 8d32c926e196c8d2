"""SQL for `verify`: the bridge's own connection, whose blocks `verify` decodes for itself."""

from collections.abc import Iterator
from typing import Any

from bridge.config.tdengine import TDengineSettings
from bridge.errors import RetryError, StopError
from bridge.tdengine.connect import open_session
from bridge.tdengine.errors import MissingColumnError
from bridge.tdengine.zones import zone_problem
from bridge.verify.blocks import rows_in

# Counting years of rows takes longer than any request of the bridge's own.
_READ_TIMEOUT_S = 600


class NoColumnError(StopError):
    """A statement names a column that is not there."""


class Connector:
    """One session. It never connects again, since a new one would not know the result being read."""

    def __init__(self, settings: TDengineSettings) -> None:
        try:
            self._session = open_session(settings)
        except RetryError as error:
            raise _stop(error, "Check `tdengine.url` and the server, then verify again.") from None

    def rows(self, sql: str) -> Iterator[tuple[Any, ...]]:
        """The whole result, or an error."""
        try:
            for block in self._session.stream(sql, _READ_TIMEOUT_S):
                yield from rows_in(block.data)
        except MissingColumnError as error:
            raise NoColumnError(f"{error}. If the table was altered meanwhile, verify again.") from None
        except RetryError as error:
            raise _stop(error, "Verify again.") from None

    def zone_problem(self, sql: str) -> str | None:
        """Says why a part of a topic's SQL may mean something else here than to TMQ, with the remedy."""
        return zone_problem(sql, self.rows)

    def close(self) -> None:
        self._session.close()


def _stop(error: RetryError, remedy: str) -> StopError:
    return StopError(f"{str(error).rstrip('.')}. {remedy}")
