"""The programs that test the chart and the alerts: those on PATH, or else downloaded once and cached."""

import shutil
import sys
from functools import partial
from pathlib import Path

from bridge.devstack.cache import cached
from bridge.devstack.process import ServiceError, program, run

_CONDA_FORGE = {
    "helm": "kubernetes-helm=4.2.0",
    "kube-apiserver": "kubernetes-server=1.34.3",
    "etcd": "etcd=3.4.16",
}
# conda-forge has no promtool.
_DEBIAN = ("prometheus", "promtool")


def find(name: str) -> Path:
    if found := shutil.which(name):
        return Path(found)
    if name in _DEBIAN:
        return cached("prometheus", _from_debian) / name
    return cached(_CONDA_FORGE[name].replace("=", "-"), partial(_from_conda_forge, name)) / name


def _from_conda_forge(name: str, work: Path) -> None:
    installer = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if installer is None:
        raise ServiceError(f"{name} is not on PATH. Install it, or install micromamba, which can fetch it.")
    channel = ("--override-channels", "--channel", "conda-forge")
    run([installer, "create", "--yes", "--prefix", work / "env", *channel, _CONDA_FORGE[name]], work / "log")
    _keep(work, work / "env/bin" / name)


def _from_debian(work: Path) -> None:
    """Unpacked, since installing the package would start a server that listens on every address."""
    if shutil.which("apt-get") is None:
        raise ServiceError("prometheus and promtool are not both on PATH. Install them.")
    # Package lists of its own need no root, and are never stale.
    (work / "lists/partial").mkdir(parents=True)
    apt = [program("apt-get"), "-o", f"Dir::State::Lists={work / 'lists'}", "-o", f"Dir::Cache={work}"]
    run([*apt, "update"], work / "log")
    # Later releases have promtool in a package of its own.
    run([*apt, "download", "|".join(f"?exact-name({name})" for name in _DEBIAN)], work / "log")
    for package in work.glob("*.deb"):
        run([program("dpkg-deb"), "--extract", package, work / "root"], work / "log")
    _keep(work, *(work / "root/usr/bin" / name for name in _DEBIAN))


def _keep(work: Path, *files: Path) -> None:
    # Go programs, which need nothing else of their packages.
    (work / "output").mkdir()
    for file in files:
        shutil.copy(file, work / "output")


if __name__ == "__main__":
    try:
        for wanted in (*_CONDA_FORGE, *_DEBIAN):
            find(wanted)
    except ServiceError as error:
        sys.exit(str(error))
