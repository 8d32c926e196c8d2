"""How many rows a second a vgroup commits, whether they come steadily or in batches."""

import math
from collections import deque
from itertools import pairwise

_WINDOW_S = 10
# Rows that follow a pause of this length begin a batch.
_PAUSE_S = 2.5
_BATCHES_S = 60
_LONGEST_PERIOD_S = 900


class RowRate:
    """Takes the count of rows about once a second.

    A window of fixed length would hold now one batch and now none. So for batches, the rate is taken from
    the beginning of an earlier one to the beginning of the latest.
    """

    def __init__(self) -> None:
        self._counts: deque[tuple[float, int]] = deque()
        self._batches: deque[tuple[float, int]] = deque()
        """When each began, and the count before it."""
        self._last_row_at = -math.inf

    def add(self, now: float, rows: int) -> float:
        """Returns the rate."""
        counts, batches = self._counts, self._batches
        if not counts:
            # The count began at 0 since the last look.
            counts.append((now - 1, 0))
        if rows > counts[-1][1]:
            if now - self._last_row_at >= _PAUSE_S:
                batches.append((now, counts[-1][1]))
            elif batches and now - batches[-1][0] >= _WINDOW_S:
                # The rows have come without a pause for a whole window.
                batches.clear()
            self._last_row_at = now
        counts.append((now, rows))
        while len(counts) > 2 and now - counts[1][0] >= _WINDOW_S:
            counts.popleft()
        while len(batches) > 2 and now - batches[1][0] >= _BATCHES_S:
            batches.popleft()

        period_s = max((later[0] - earlier[0] for earlier, later in pairwise(batches)), default=0)
        if 0 < period_s <= _LONGEST_PERIOD_S and now - batches[-1][0] <= 2 * period_s:
            return (batches[-1][1] - batches[0][1]) / (batches[-1][0] - batches[0][0])
        return (rows - counts[0][1]) / max(now - counts[0][0], 1)

    def forget_batches(self) -> None:
        """While rows are held up, no next batch can be counted on."""
        self._batches.clear()
