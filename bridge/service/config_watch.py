"""Notices a changed configuration, and keeps a wrong one out."""

import logging
from pathlib import Path

from bridge.config.base import ConfigError
from bridge.config.load import config_files, load_settings
from bridge.config.settings import Settings
from bridge.kafka.clients import check_properties

log = logging.getLogger(__name__)


def load_checked(path: Path) -> Settings:
    settings = load_settings(path)
    try:
        check_properties(settings.kafka)
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
    return settings


class ConfigWatch:
    def __init__(self, path: Path) -> None:
        self.error: str | None = None
        self._path = path
        self._seen = self._loaded = self._stamp()

    def poll(self, force: bool) -> Settings | None:
        """The new settings, if there are any. `force` reads files that look unchanged."""
        stamp, before = self._stamp(), self._seen
        self._seen = stamp
        # Load the files only if they are as they were at the last poll: an editor may still be writing them.
        if not force and (stamp != before or (stamp == self._loaded and self.error is None)):
            return None
        self._loaded = stamp
        try:
            settings = load_checked(self._path)
        except ConfigError as error:
            if force or str(error) != self.error:
                for line in str(error).splitlines():
                    log.error("This configuration is not in force: %s", line)
            self.error = str(error)
            return None
        self.error = None
        return settings

    def _stamp(self) -> object:
        try:
            stats = {file: file.stat() for file in config_files(self._path)}
        except (OSError, ConfigError):
            return None
        return {file: (stat.st_ino, stat.st_mtime_ns, stat.st_size) for file, stat in stats.items()}
