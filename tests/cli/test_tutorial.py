"""Runs the code blocks of docs/tutorial.md in their order, with only its names and addresses replaced."""

import re
import shlex
import subprocess
import sys
from contextlib import ExitStack

from bridge.devstack.bridge_process import COMMAND, BridgeProcess
from tests.cli.reference import DOCS
from tests.support.waiting import eventually


def code_blocks(replacements):
    page = (DOCS / "tutorial.md").read_text(encoding="utf-8")
    assert [old for old in replacements if old not in page] == []
    page = re.sub("|".join(map(re.escape, replacements)), lambda found: replacements[found[0]], page)
    return re.findall(r"^```(\w*)\n(.*?)^```", page, re.DOTALL | re.MULTILINE)


def output_of(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_tutorial_leads_to_the_copy_that_it_shows(
    tdengine, kafka, redis, registry, reader, name, tmp_path, monkeypatch
):
    # The fixture cleans up the databases that it has named, and the tutorial must create this one itself.
    database = tdengine.database()
    tdengine.execute(f"DROP DATABASE {database}")
    monkeypatch.chdir(tmp_path)
    blocks = code_blocks(
        {
            "power": database,
            "plant-a": name,
            "localhost:6041": tdengine.url,
            "localhost:9092": kafka.bootstrap_servers,
            "localhost:6379": redis.url,
            "http://localhost:8081": registry.url,
        }
    )
    assert [language for language, _ in blocks] == [
        "sql",
        "sh",
        "yaml",
        "sh",
        "sql",
        "sh",
        "sh",
        "python",
        "text",
    ]
    printed = {}

    with ExitStack() as stack:

        def run_command(program, *arguments):
            if program == "python":
                output_of(sys.executable, DOCS.parent / arguments[0], *arguments[1:])
                return
            assert program == "tmq-bridge"
            if arguments[0] != "run":
                printed[arguments[0]] = output_of(*COMMAND, *arguments)
                return
            bridge = stack.enter_context(BridgeProcess(tmp_path / "bridge.yaml", *arguments[1:]))
            eventually(lambda: f"{database}.meters" in reader.topics())
            eventually(lambda: {vgroup["state"] for vgroup in bridge.vgroups()} == {"running"})

        for language, code in blocks:
            if language == "sql":
                tdengine.execute(*code.removesuffix(";\n").split(";\n"))
            elif language == "sh":
                for line in code.replace("\\\n", "").splitlines():
                    run_command(*shlex.split(line))
            elif language == "yaml":
                with (tmp_path / "bridge.yaml").open("a") as file:
                    file.write(code)
            elif language == "python":
                printed["python"] = output_of(sys.executable, "-c", code)
            else:
                assert printed["python"] == code

    assert f"- database: {database}\n" in (tmp_path / "bridge.yaml").read_text()
    assert "running" in printed["status"]
    assert "Kafka matches TDengine." in printed["verify"]
