"""Copies the version from pyproject.toml to the chart and the image's tags: python -m tests.deploy.version"""

import re
import tomllib

from tests.deploy.chart import ROOT

VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
_PATTERNS = (
    "Dockerfile",
    "*.md",
    "*.yaml",
    "deploy/*.yaml",
    "docs/*.md",
    "docs/status.svg",
    "helm/**/*.yaml",
)
_COPY = re.compile(r"(^version: |^appVersion: |tmq-kafka-bridge:|version&#160;)\d+\.\d+\.\d+", re.MULTILINE)


def current_files():
    """Each file that has a copy of the version, with the text that it should have."""
    paths = {path for pattern in _PATTERNS for path in ROOT.glob(pattern)} - {ROOT / "CHANGELOG.md"}
    texts = {path: path.read_text() for path in paths}
    return {path: _COPY.sub(rf"\g<1>{VERSION}", text) for path, text in texts.items() if _COPY.search(text)}


if __name__ == "__main__":
    for path, text in current_files().items():
        path.write_text(text)
