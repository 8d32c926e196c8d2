"""SQL for `verify`: the bridge's own connection, whose blocks `verify` decodes for itself."""

from collections.abc import Iterator
from typing import Any

from bridge.config.tdengine import TDengineSettings
from bridge.errors import RetryError, StopError
from bridge.tdengine.catalog import Catalog
from bridge.tdengine.connect import open_session
from bridge.tdengine.errors import MissingColumnError
from bridge.tdengine.failover import Session
from bridge.tdengine.zones import zone_problem
from bridge.verify.blocks import rows_in

# Counting years of rows takes longer than any request of the bridge's own.
_READ_TIMEOUT_S = 600


class SqlSession:
    """Never connects again, since a new session would not know the result being read."""

    def __init__(self, settings: TDengineSettings) -> None:
        try:
            self._session = open_session(settings)
        except RetryError as error:
            raise _stop(error, "Check `tdengine.url` and the server, then verify again.") from None
        self.catalog = _Catalog(self._session)

    def rows(self, sql: str) -> Iterator[tuple[Any, ...]]:
        """Gives the whole result, or raises."""
        try:
            yield from _rows(self._session, sql)
        except MissingColumnError as error:
            raise StopError(f"{error}. If the table was altered meanwhile, verify again.") from None

    def zone_problem(self, sql: str) -> str | None:
        """Says why a part of a topic's SQL may mean something else here than to TMQ, with the remedy."""
        return zone_problem(sql, self.rows)

    def close(self) -> None:
        self._session.close()


class _Catalog(Catalog):
    """Asks the bridge's questions, and decodes the answers as `verify` does.

    A table's name that is not UTF-8 must have one spelling here and beside its rows, or they are passed over.
    """

    def __init__(self, session: Session) -> None:
        super().__init__(lambda: session)
        self._session = session

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return list(_rows(self._session, sql))


def _rows(session: Session, sql: str) -> Iterator[tuple[Any, ...]]:
    try:
        for block in session.stream(sql, _READ_TIMEOUT_S):
            yield from rows_in(block.data)
    except MissingColumnError:
        # The catalog learns from this what TDengine's version lacks.
        raise
    except RetryError as error:
        raise _stop(error, "Verify again.") from None


def _stop(error: RetryError, remedy: str) -> StopError:
    return StopError(f"{str(error).rstrip('.')}. {remedy}")
