"""The HTTP port has no login, so only the container's files may open it to other machines."""

import os
import re
import subprocess
import sys

import pytest

from tests.config.samples import LEAST
from tests.deploy.chart import ROOT

IMAGE = dict(re.findall(r"\b(TMQ_BRIDGE_\w+)=(\S+)", (ROOT / "Dockerfile").read_text()))
PRINT_HOST = (
    "import pathlib, sys; from bridge.config.load import load_settings; "
    "print(load_settings(pathlib.Path(sys.argv[1])).http.host)"
)


@pytest.mark.parametrize(
    ("variables", "section", "host"),
    [
        ({}, "", "127.0.0.1"),
        (IMAGE, "", "0.0.0.0"),
        (IMAGE, "http: {port: 9000}", "0.0.0.0"),
        (IMAGE, "http: {host: 127.0.0.1}", "127.0.0.1"),
    ],
    ids=["installed", "image", "image-with-a-port", "image-kept-closed"],
)
def test_the_port_is_on_loopback_except_in_the_image(tmp_path, variables, section, host):
    (config := tmp_path / "bridge.yaml").write_text(LEAST + section)
    outside = {name: value for name, value in os.environ.items() if not name.startswith("TMQ_BRIDGE_")}

    printed = subprocess.check_output([sys.executable, "-c", PRINT_HOST, config], env=outside | variables)

    assert printed.decode().strip() == host
