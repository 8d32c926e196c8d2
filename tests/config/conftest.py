import os

import pytest

from bridge.config.base import ConfigError
from bridge.service.config_watch import load_checked


@pytest.fixture(autouse=True)
def _no_variables(monkeypatch):
    for name in list(os.environ):
        if name.startswith("TMQ_BRIDGE_"):
            monkeypatch.delenv(name)


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "bridge.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_checked(path)

    return load


@pytest.fixture
def refusal(load, tmp_path):
    """The message, without the file's folder."""

    def refusal(content):
        with pytest.raises(ConfigError) as caught:
            load(content)
        return str(caught.value).replace(f"{tmp_path}/", "")

    return refusal
