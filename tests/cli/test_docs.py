import re
from pathlib import Path
from typing import get_args

import pytest

from bridge.mirror.cursor import CursorState
from bridge.mirror.worker import WorkerState
from tests.cli.reference import DOCS, pages

ROOT = DOCS.parent


@pytest.mark.parametrize("page", ["commands.md", "configuration.md", "config.schema.json"])
def test_the_reference_is_current(page):
    assert (DOCS / page).read_text(encoding="utf-8") == pages()[page], "Run python -m tests.cli.reference"


def prose(page: Path):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)


def anchors(page: Path):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page: Path):
    """Those within the repository, each as a path and an anchor, which may be empty."""
    targets = [target.partition("#") for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in targets]


def is_broken(path: Path, anchor: str):
    return not path.exists() or (anchor != "" and anchor not in anchors(path))


def test_a_link_to_a_missing_page_or_heading_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# Two topics, `two` groups\n```sh\n# comment\n```\n"
        "[a](#two-topics-two-groups) [b](page.md) [c](page.md#comment) [d](gone.md) [e](https://example.com)"
    )

    assert [is_broken(*link) for link in links(page)] == [False, False, True, True]


@pytest.mark.parametrize("page", sorted([*ROOT.glob("*.md"), *DOCS.glob("*.md")]), ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    assert [link for link in links(page) if is_broken(*link)] == []


def test_the_readme_links_to_every_page():
    assert {page.resolve() for page in DOCS.glob("*.md")} <= {path for path, _ in links(ROOT / "README.md")}


def test_code_alerts_and_templates_name_only_pages_and_headings_that_exist():
    folders = ("bench", "bridge", "chaos", "deploy", "helm", "testbed", "tests")
    suffixes = (".py", ".pyi", ".pyx", ".pxd", ".pxi", ".toml", ".tpl", ".txt", ".yaml")
    files = [*ROOT.iterdir(), *(path for folder in folders for path in (ROOT / folder).rglob("*"))]
    named = {
        (path.name, page, anchor)
        for path in files
        if path.suffix in suffixes
        for page, anchor in re.findall(r"\b(docs/[\w-]+\.md)(?:#([\w-]+))?", path.read_text(encoding="utf-8"))
    }

    assert ("alerts.yaml", "docs/runbook.md", "tmqbridgedown") in named
    assert [(file, page, anchor) for file, page, anchor in named if is_broken(ROOT / page, anchor)] == []


@pytest.mark.parametrize(("part", "states"), [("reader", CursorState), ("worker", WorkerState)])
def test_the_architecture_page_has_a_transition_to_every_state(part, states):
    section = prose(DOCS / "architecture.md").split(f"## The {part}'s states\n")[1].split("\n#")[0]
    next_states = " ".join(re.findall(r"([^|]*)\|$", section, re.MULTILINE))

    assert {state.__name__ for state in get_args(states)} <= set(re.findall(r"\w+", next_states))


def test_the_plot_shows_the_figures_of_the_performance_page():
    section = prose(DOCS / "performance.md").split("## Speed\n")[1].split("\n#")[0]
    rows = re.findall(r"^\| ([^|]+) \| ([\d,.]+) \| ([\d,.]+) \|", section, re.MULTILINE)
    drawn = re.findall(r">([^<]+)</text>", (DOCS / "performance.svg").read_text(encoding="utf-8"))

    assert rows
    assert drawn == [
        text for measure, *figures in rows for text in ("Bridge", "Connector", *figures, measure)
    ]
