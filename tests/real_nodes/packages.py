"""Package repositories in a folder that every node can read, and the nodes' own package databases."""

import subprocess
import tempfile
from email.utils import formatdate
from hashlib import sha256
from pathlib import Path
from uuid import uuid4

from draino_py.sandbox import builders
from draino_py.sandbox.waiting import wait_for
from tests.real_nodes.workloads import shell
from tests.story import pod

PATH = "export PATH=/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin; "


def start_on(cluster, node, script):
    """Runs it as root on the node itself. Returns its pod's name."""
    details = shell(script, securityContext={"privileged": True})
    details["containers"][0]["command"] = ["nsenter", "-t1", "-m", "--", "/bin/sh", "-ec", PATH + script]
    name = f"root-{uuid4().hex[:8]}"
    cluster.create(builders.pod(name, node, hostPID=True, hostNetwork=True, restartPolicy="Never", **details))
    return name


def run_on(cluster, node, script):
    name = start_on(cluster, node, script)
    phase = wait_for(lambda: {pod(cluster, name)["status"]["phase"]} & {"Succeeded", "Failed"}, name, 90)
    assert phase == {"Succeeded"}, cluster.plane.kubectl("-n", cluster.namespace, "logs", name).stdout


class AptRepository:
    """Each package has a version file and a configuration file, under /var/lib."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()

    def publish(self, name, version, after_install="true"):
        control = (
            f"Package: {name}\nVersion: {version}\nArchitecture: all\nMaintainer: tests\nDescription: a\n"
        )
        files = {
            "DEBIAN/control": control,
            "DEBIAN/conffiles": f"/var/lib/{name}/settings\n",
            "DEBIAN/postinst": f"#!/bin/sh\n{after_install}\n",
            f"var/lib/{name}/settings": f"as shipped in {version}\n",
            f"var/lib/{name}/version": version,
        }
        with tempfile.TemporaryDirectory() as tree:
            Path(tree).chmod(0o755)
            for path, text in files.items():
                (file := Path(tree, path)).parent.mkdir(parents=True, exist_ok=True)
                file.write_text(text)
                file.chmod(0o755)
            package = self.folder / f"{name}_{version}_all.deb"
            subprocess.run(["dpkg-deb", "--root-owner-group", "--build", tree, package], check=True)
        content = package.read_bytes()
        with (self.folder / "Packages").open("a") as index:
            index.write(f"{control}Filename: ./{package.name}\nSize: {len(content)}\n")
            index.write(f"SHA256: {sha256(content).hexdigest()}\n\n")
        listed = (self.folder / "Packages").read_bytes()
        (self.folder / "Release").write_text(
            f"Date: {formatdate(usegmt=True)}\n"
            f"SHA256:\n {sha256(listed).hexdigest()} {len(listed)} Packages\n"
        )

    def install_on(self, cluster, node, *packages):
        run_on(
            cluster,
            node,
            f"""mkdir -p /var/lib/dpkg/updates /var/lib/apt/lists/partial /var/log/apt
            mkdir -p /etc/apt/apt.conf.d /etc/apt/preferences.d
            touch /var/lib/dpkg/status
            echo 'deb [trusted=yes] copy:{self.folder} ./' >/etc/apt/sources.list
            apt-get update
            apt-get install -y {" ".join(packages)}""",
        )


class DnfRepository:
    """Debian's dnf and rpm are only unpacked, so the node gets wrappers that say where their parts are."""

    def __init__(self, cluster, machine):
        self._cluster, self._node, root = cluster, machine.name, machine.disk / "dnf"
        settings = (
            f"export HOME=/var/lib/rpm-home RPM_CONFIGDIR={root}/usr/lib/rpm"
            f" PYTHONPATH={root}/usr/lib/python3/dist-packages"
            f" LD_LIBRARY_PATH=$(echo {root}/usr/lib/*-linux-gnu) PATH=$PATH:{root}/usr/bin"
        )
        dnf = f"python3 {root}/usr/bin/dnf-3 --config=/var/lib/dnf.conf --releasever=1"
        dnf += " --installroot=/var/lib/dnf-root"
        programs = {each: f"{root}/usr/bin/{each}" for each in ("rpmbuild", "createrepo_c")}
        programs |= {"dnf": f"/usr/bin/{dnf}", "rpm": f"{root}/usr/bin/rpm --root=/var/lib/dnf-root"}
        for name, command in programs.items():
            (wrapper := machine.disk / "sbin" / name).write_text(
                f'#!/bin/sh\n{settings}\nexec {command} "$@"\n'
            )
            wrapper.chmod(0o755)
        config = "[main]\nreposdir=/var/lib/none\n[local]\nbaseurl=file:///var/lib/rpms\ngpgcheck=0\n"
        (machine.disk / "lib/dnf.conf").write_text(config)
        (machine.disk / "os-release").write_text('ID=rocky\nID_LIKE="rhel centos fedora"\n')
        self._spec = machine.disk / "lib/package.spec"

    def publish(self, name, version, after_install="print()"):
        self._spec.write_text(
            f"Name: {name}\nVersion: {version}\nRelease: 1\nSummary: a\nLicense: MIT\nBuildArch: noarch\n"
            f"AutoReqProv: no\n%description\na\n%post -p <lua>\n{after_install}\n"
            f"%install\nmkdir -p %{{buildroot}}/var/lib/{name}\n"
            f"printf {version} >%{{buildroot}}/var/lib/{name}/version\n%files\n/var/lib/{name}\n"
        )
        defines = "-D '_rpmdir /var/lib/rpms' -D '_tmppath /var/lib' -D '__os_install_post %{nil}'"
        run_on(
            self._cluster,
            self._node,
            f"rpmbuild -bb {defines} /var/lib/package.spec; createrepo_c /var/lib/rpms",
        )
