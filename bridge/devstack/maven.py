"""Java programs, fetched through the user's own Maven settings and cached."""

from pathlib import Path

from bridge.devstack.cache import cached
from bridge.devstack.process import program, run

_PLUGIN = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1"
_POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>devstack</artifactId><version>0</version>
  <dependencies>{}</dependencies>
</project>
"""
_DEPENDENCY = "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"


def jars(*coordinates: str) -> Path:
    """A folder with these `group:artifact:version` jars and all that they need."""

    def fetch(work: Path) -> None:
        run_goal(work, coordinates, "copy-dependencies", "-DincludeScope=runtime")

    return cached("+".join(coordinates), fetch)


def run_goal(work: Path, dependencies: tuple[str, ...], goal: str, option: str) -> None:
    """Runs a goal of Maven's dependency plug-in, which fills `output` in the folder `work`."""
    (work / "pom.xml").write_text(
        _POM.format("".join(_DEPENDENCY.format(*d.split(":")) for d in dependencies))
    )
    run(
        [program("mvn"), "-q", "-B", f"{_PLUGIN}:{goal}", option, f"-DoutputDirectory={work / 'output'}"],
        work / "maven.log",
    )
