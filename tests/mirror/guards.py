"""Removes each guard of the protocol in turn, on a copy, and runs the test that must notice.

python -m tests.mirror.guards [--seeds N] [WORD]
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

_HERE = Path(__file__).parent
_ROOT = _HERE.parents[1]


def _python(copy, *arguments):
    # Python would take a cached file for current if a change kept its size and second.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-m", *arguments]
    return subprocess.run(command, cwd=copy, env=environment, capture_output=True, text=True, check=False)


def _first_failing_seed(copy, seeds):
    said = _python(copy, "tests.mirror.sim", f"--seeds={seeds}", "--failures=1").stdout
    return said.split(":")[0] if said.startswith("seed ") else "no seed"


def is_caught(copy, guard, seeds):
    path = copy / "bridge" / guard["file"]
    source = path.read_text()
    if source.count(guard["remove"]) != 1:
        sys.exit(f"{guard['file']} no longer has the code of {guard['name']!r} once. Update guards.toml.")
    shutil.rmtree(path.parent / "__pycache__", ignore_errors=True)
    path.write_text(source.replace(guard["remove"], guard.get("insert", "")))
    try:
        result = _python(copy, "pytest", "-qx", f"tests/mirror/{guard['test']}")
        caught = result.returncode == 1 and "1 failed" in result.stdout
        in_seeds = seeds and guard["file"].startswith("mirror/")
        seed = _first_failing_seed(copy, seeds) if in_seeds else ""
    finally:
        path.write_text(source)
    print(f"{'caught' if caught else 'MISSED'} | {guard['name']} | {guard['test']} | {seed}", flush=True)
    return caught


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.mirror.guards")
    parser.add_argument("word", nargs="?", default="", help="only the guards whose name has it")
    parser.add_argument("--seeds", type=int, default=0, help="also look for a failing seed among so many")
    options = parser.parse_args()
    guards = [
        g for g in tomllib.loads((_HERE / "guards.toml").read_text())["guard"] if options.word in g["name"]
    ]
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        for name in "bridge", "tests":
            shutil.copytree(_ROOT / name, copy / name)
        shutil.copy(_ROOT / "pyproject.toml", copy)
        caught = sum(is_caught(copy, guard, options.seeds) for guard in guards)
    print(f"{caught} of {len(guards)} caught")
    sys.exit(caught < len(guards))


if __name__ == "__main__":
    main()
