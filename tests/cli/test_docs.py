import re
import shlex
from pathlib import Path

import pytest

from tests.cli.reference import DOCS, commands, pages

ROOT = DOCS.parent


@pytest.mark.parametrize("page", ["commands.md", "configuration.md", "config.schema.json"])
def test_the_reference_is_current(page):
    assert (DOCS / page).read_text(encoding="utf-8") == pages()[page], "Run python -m tests.cli.reference"


def mentions(path: Path):
    # A message may run on over several string literals.
    text = re.sub(r'"\s*\n\s*f?"', "", path.read_text(encoding="utf-8"))
    found = re.findall(r"`tmq-bridge ([a-z][^`]*)`|^tmq-bridge ([a-z][^#\n]*)", text, re.MULTILINE)
    return [shlex.split("".join(mention).translate({91: " ", 93: " "})) for mention in found]


def test_messages_and_docs_name_only_commands_and_flags_that_exist():
    known = {name: {flag for p in command.params for flag in p.opts} for name, command in commands()}
    files = [*ROOT.glob("bridge/**/*.py"), *DOCS.glob("*.md"), ROOT / "README.md"]
    found = [(path.name, words) for path in files for words in mentions(path) if words != ["offsets"]]
    assert ("acquire.py", ["offsets", "set", "--force"]) in found
    for file, words in found:
        name = " ".join(words[: 2 if words[0] == "offsets" else 1])
        assert name in known, (file, words)
        assert {word for word in words if re.match("--?[a-z]", word)} <= known[name] | {"--help"}, (
            file,
            words,
        )
