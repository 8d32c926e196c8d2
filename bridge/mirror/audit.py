"""What a mapping needs from its audit, and what the audit tells about itself."""

from dataclasses import dataclass
from typing import Literal, Protocol

from bridge.mirror.checkpoint import Checkpoint
from bridge.mirror.loop import Loop
from bridge.mirror.mailbox import AuditMailbox
from bridge.mirror.ports import Converters
from bridge.mirror.queue import VgroupQueue

AuditState = Literal["off", "unavailable", "starting", "failing", "running"]


@dataclass(frozen=True, slots=True)
class AuditStatus:
    """The field names are those of `/status`. Times are Unix times, and counts outlast restarts."""

    state: AuditState
    reason: str | None = None
    audited_until: float | None = None
    """The last pass has covered the rows with recent timestamps up to this time."""
    overdue_s: float | None = None
    """How long the next pass or sweep is late."""
    passed_at: float | None = None
    """When the last finished pass began."""
    swept_at: float | None = None
    missing_rows: int = 0
    different_rows: int = 0
    """Like `missing_rows`, it counts rows that were repaired."""
    surplus_rows: int = 0
    unrepaired_rows: int = 0
    """The rows that the audit has found and not sent. The checkpoint's holes have them."""


class Audit(Protocol):
    """One mapping's audit. Any thread may call it."""

    @property
    def loop(self) -> Loop: ...

    def open_mailbox(
        self, converters: Converters, queue: VgroupQueue, checkpoint: Checkpoint
    ) -> AuditMailbox | None:
        """Begins to audit a vgroup. Gives None if that cannot be done, and `status` then says why."""

    def status(self, vgroup: int) -> AuditStatus: ...
