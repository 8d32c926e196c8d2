import re

from tests.deploy.chart import ROOT
from tests.deploy.version import VERSION, current_files


def test_the_chart_and_the_image_have_the_version_of_the_package():
    files = current_files()
    stale = [path.name for path, text in files.items() if path.read_text() != text]

    assert {"Chart.yaml", "Dockerfile", "sidecar.yaml", "deployment.md"} <= {path.name for path in files}
    assert stale == [], "Run: python -m tests.deploy.version"


def test_the_changelog_begins_with_this_version():
    assert re.findall(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[0] == VERSION
