"""The command line of a small Java process."""

from pathlib import Path

from bridge.devstack.process import program


def java(folder: Path, *arguments: str | Path) -> list[str | Path]:
    options = ["-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]
    options += ["-Djava.net.preferIPv4Stack=true", f"-Djava.io.tmpdir={folder}"]
    options += ["-Dfile.encoding=UTF-8", "-Duser.timezone=UTC"]
    return [program("java"), *options, *arguments]
