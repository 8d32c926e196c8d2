"""A sidecar pays for each import in memory and at every start."""

import subprocess
import sys

ONLY_FOR_OTHERS = (
    "rich",
    "grpc",
    "authlib",
    "httpx2",
    "taos",
    "javaproperties",
    "bridge.verify",
    "bridge.operations",
    "bridge.devstack",
)


def test_run_imports_nothing_that_only_other_commands_or_settings_need():
    program = "import sys, bridge.cli.main, bridge.service.process; print(*sys.modules)"

    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)

    assert set(modules.stdout.split()) & {"confluent_kafka", *ONLY_FOR_OTHERS} == {"confluent_kafka"}
