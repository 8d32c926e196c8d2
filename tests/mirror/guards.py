"""Removes each guard of the protocol in turn, on a copy, and runs the test that must notice.

python -m tests.mirror.guards [--seeds N] [WORD]

The guards are listed in the files `guards*.toml` of this folder. Each has:

name    what the guard does
file    the file that holds it, relative to bridge/
remove  text that occurs exactly once in that file
insert  what takes its place, if anything
test    the test that must then fail, as `file::name`. The file is in this folder, or else it is a path
        from tests/ or from the repository's root
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from contextlib import contextmanager
from pathlib import Path

_HERE = Path(__file__).parent
ROOT = _HERE.parents[1]


def load_guards():
    files = sorted(_HERE.glob("guards*.toml"))
    return [guard for file in files for guard in tomllib.loads(file.read_text())["guard"]]


def locate_test(guard):
    """The test's file, relative to the repository's root, and its name."""
    file, name = guard["test"].split("::")
    for folder in (_HERE, _HERE.parent, ROOT):
        if (folder / file).is_file():
            return (folder / file).relative_to(ROOT), name
    raise FileNotFoundError(f"The test file {file} of the guard {guard['name']!r} does not exist")


def copy_tree(copy):
    """Every package, so that the tests import nothing from the original tree."""
    for package in (path.parent for path in ROOT.glob("*/__init__.py")):
        shutil.copytree(package, copy / package.name)
    shutil.copy(ROOT / "pyproject.toml", copy)


@contextmanager
def removed(copy, guard):
    path = copy / "bridge" / guard["file"]
    source = path.read_text()
    if source.count(guard["remove"]) != 1:
        raise LookupError(f"{guard['file']} no longer has the code of the guard {guard['name']!r} once")
    for cached in path.parent.glob(f"__pycache__/{path.stem}.*"):
        cached.unlink()
    path.write_text(source.replace(guard["remove"], guard.get("insert", "")))
    try:
        yield
    finally:
        path.write_text(source)


def run_tests(copy, *guards):
    tests = ["{}::{}".format(*locate_test(guard)) for guard in guards]
    return _python(copy, "pytest", "-qx", *tests)


def has_failed(result):
    """A test ran and failed. A change that breaks an import would prove nothing, and gives an error."""
    return result.returncode == 1 and "1 failed" in result.stdout


def _python(copy, *arguments):
    # Python would take cached bytecode for current after a change that keeps a file's size and second.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONPATH": str(copy)}
    command = [sys.executable, "-m", *arguments]
    return subprocess.run(command, cwd=copy, env=environment, capture_output=True, text=True, check=False)


def _first_failing_seed(copy, seeds):
    said = _python(copy, "tests.mirror.sim", f"--seeds={seeds}", "--failures=1").stdout
    return next((line.split(":")[0] for line in said.splitlines() if line.startswith("seed ")), "no seed")


def _is_caught(copy, guard, seeds):
    with removed(copy, guard):
        caught = has_failed(run_tests(copy, guard))
        seed = _first_failing_seed(copy, seeds) if seeds and guard["file"].startswith("mirror/") else ""
    print(f"{'caught' if caught else 'MISSED'} | {guard['name']} | {guard['test']} | {seed}", flush=True)
    return caught


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.mirror.guards")
    parser.add_argument("word", nargs="?", default="", help="only the guards whose name or file has it")
    parser.add_argument("--seeds", type=int, default=0, help="also look for a failing seed among so many")
    options = parser.parse_args()
    guards = [g for g in load_guards() if options.word in g["name"] or options.word in g["file"]]
    if not guards:
        parser.error(f"no guard has {options.word!r} in its name or file")
    with tempfile.TemporaryDirectory() as folder:
        copy_tree(Path(folder))
        caught = sum(_is_caught(Path(folder), guard, options.seeds) for guard in guards)
    print(f"{caught} of {len(guards)} caught")
    sys.exit(caught < len(guards))


if __name__ == "__main__":
    main()
