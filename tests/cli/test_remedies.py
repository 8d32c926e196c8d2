"""Each `tmq-bridge` command in a message, an alert or a page is accepted by the real parser, as typed."""

import re
import shlex

import pytest
import typer

from bridge.cli.main import app
from bridge.cli.offsets import _position
from tests.cli.reference import DOCS

ROOT = DOCS.parent
FILES = [
    *ROOT.glob("bridge/**/*.py"),
    *ROOT.glob("helm/*/files/*"),
    *ROOT.glob("helm/*/templates/NOTES.txt"),
    *(page for page in DOCS.glob("*.md") if page.name != "commands.md"),
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
]
# In backticks, on a line of its own, or after a colon at the end of a message.
_COMMAND = re.compile(r'`tmq-bridge ([a-z][^`]*)`|(?:^|: |"|\}\} )tmq-bridge ([a-z][^#"\n]*)', re.MULTILINE)
_NUMBERS = re.compile(r"\b(OFFSET|POSITION|V)\b")


def commands_in(path):
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".py":
        text = re.sub(r'""".*?"""|^\s*#[^\n]*', "", text, flags=re.DOTALL | re.MULTILINE)
    # A message may run on over several string literals, and a shell command over several lines.
    text = re.sub(r'"\s*\n\s*f?"|\\\n', "", text)
    for found in _COMMAND.findall(text):
        # A value that stands alone is one word. One that is joined to a word holds optional flags.
        line = re.sub(r"(?<= )\{[^}]*(name|mapping)\}", "power", "".join(found))
        line = re.sub(r"--accept (\{[^}]*\}|CAUSE)", "--accept tags", line)
        line = re.sub(r"\{[^}]*\}", "", re.sub(r"(?<= )\{[^}]*\}", "1", line))
        yield shlex.split(_NUMBERS.sub("1", re.sub(r"[][]| [|>&].*", "", line)))


def parse(words):
    """Raises unless the command would begin its work. Nothing is run."""
    command = typer.main.get_command(app)
    while hasattr(command, "commands"):
        command, words = command.commands[words[0]], words[1:]
    if "--help" in words:
        return
    values = command.make_context(command.name, list(words)).params
    if command.name == "set":
        _position(values["position"] or values["mapping"] or "")


@pytest.mark.parametrize(
    "line", ["offsets set power", "offsets set --force", "remove", "resume a b", "status -x"]
)
def test_a_command_that_lacks_a_part_or_has_one_too_many_is_noticed(line):
    with pytest.raises(Exception, match=r"not a position|Missing|unexpected extra|No such option"):
        parse(line.split())


def test_every_command_parses():
    found = [(path.name, words) for path in FILES for words in commands_in(path)]
    assert len(found) > 100
    refused = []
    for file, words in found:
        try:
            parse(words)
        except Exception as error:
            refused.append(f"{file}: tmq-bridge {shlex.join(words)}: {error!r}")
    assert not refused, "\n".join(refused)
