"""What a node runs, fetched once into the sandbox's cache: from conda-forge, or else from the host's apt."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from draino_py.sandbox.binaries import cache_directory, fetch, kubernetes_version


def conda(package, version):
    """The folder that holds the package."""
    return fetch(package, version, "any")["any"].parents[1]


def debian(*packages, with_dependencies=False):
    """The folder that holds the packages' files. Nothing is installed, and apt's lists stay as they are."""
    unpacked = cache_directory() / f"debian-{'-'.join(packages)}"
    if not unpacked.exists():
        cache_directory().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache_directory()) as name:
            work = Path(name)
            for folder in ("lists/partial", "archives/partial", "files"):
                (work / folder).mkdir(parents=True)
            own = [f"Dir::State::Lists={work}/lists", f"Dir::Cache={work}", "APT::Sandbox::User=root"]
            apt = ["apt-get", "-qq", *(f"-o{option}" for option in own)]
            subprocess.run([*apt, "update"], check=True)
            # Only those that the host lacks.
            verb = ["install", "-d", "--no-install-recommends", "-oDebug::NoLocking=1"]
            subprocess.run(
                [*apt, *(verb if with_dependencies else ["download"]), *packages], cwd=work, check=True
            )
            for package in work.rglob("*.deb"):
                subprocess.run(["dpkg", "--extract", package, work / "files"], check=True)
            shutil.move(work / "files", unpacked)
    return unpacked


def node_programs():
    return {
        "kubelet": conda("kubernetes-node", kubernetes_version()),
        "cni": conda("cni-plugins", "1"),
        # conda-forge has no containerd, and its runc runs only from the folder that it was installed in.
        "runtime": debian("containerd", "runc") / "usr",
        "dnf": debian("dnf", "rpm", "createrepo-c", with_dependencies=True),
    }
