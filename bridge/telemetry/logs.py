"""Log lines on standard error, as text or JSON."""

import json
import logging
import re
from datetime import UTC, datetime

from bridge.config.services import LogSettings

_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        at = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        at, level, message = at.replace("+00:00", "Z"), record.levelname.lower(), record.getMessage()
        trace = self.formatException(record.exc_info) if record.exc_info else None
        if self._as_json:
            line = {"time": at, "level": level, "logger": record.name, "message": message}
            return json.dumps(line | ({"traceback": trace} if trace else {}))
        # Control characters are escaped, so that a newline in a table's name cannot forge a log line.
        message = _CONTROL.sub(lambda match: repr(match[0])[1:-1], message)
        return f"{at} {level:7} {message}" + (f"\n{trace}" if trace else "")


def configure_logs(settings: LogSettings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(settings.format == "json"))
    # Libraries stay at the warning level, because their debug lines can show secrets in URLs and frames.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("bridge").setLevel(settings.level.upper())
