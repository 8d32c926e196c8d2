"""Python tools that the project does not depend on, each in a cached environment of its own."""

import sys
from pathlib import Path

from bridge.devstack.cache import cached
from bridge.devstack.process import run


def python_with(*requirements: str) -> Path:
    def install(work: Path) -> None:
        run([sys.executable, "-m", "venv", work / "output"], work / "log")
        pip = ["-m", "pip", "install", "--disable-pip-version-check", "--no-compile"]
        run([work / "output/bin/python", *pip, *requirements], work / "log")

    return cached("+".join(requirements).replace("==", "-"), install) / "bin/python"
