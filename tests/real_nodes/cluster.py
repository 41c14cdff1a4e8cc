"""The sandbox's control plane with real kubelets, in a network that nothing else can reach."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from draino_py.sandbox.children import spawn
from draino_py.sandbox.control_plane import ControlPlane
from draino_py.sandbox.waiting import wait_for
from tests.real_nodes import namespaces
from tests.real_nodes.images import BUSYBOX
from tests.real_nodes.programs import node_programs
from tests.story import ROOT

# The first address of the Service range. With the API server on it, pods need no kube-proxy.
API_ADDRESS = "10.96.0.1"


def run(*command):
    subprocess.run(command, check=True)


@contextmanager
def private_network():
    """Moves this thread into a new network, for good. Yields the path of the user namespace that owns it.

    It must come before the sandbox's first child, as one lasting thread starts them all.
    """
    with subprocess.Popen(["unshare", "--user", "--net", "cat"], stdin=subprocess.PIPE) as holder:
        process = Path(f"/proc/{holder.pid}")
        wait_for(lambda: (process / "comm").read_text() == "cat\n", "the namespaces")
        for table in ("uid_map", "gid_map"):
            (process / table).write_text(f"0 {namespaces.FIRST_ID} 65536\n")
        namespaces.enter(process / "ns/net")
        run("ip", "link", "set", "lo", "up")
        run("ip", "address", "add", API_ADDRESS, "dev", "lo")
        Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
        yield process / "ns/user"


class RealControlPlane(ControlPlane):
    _address = API_ADDRESS

    def _reserve_ports(self):
        return [443, 2379, 2380]  # The network is ours alone.

    def _start_kubelet(self):
        pass

    def _flags_for_nodes(self, program):
        return {
            "kube-apiserver": ["--kubelet-preferred-address-types=InternalIP"],
            "kube-controller-manager": [
                f"--root-ca-file={self.ca_file}",
                "--node-monitor-period=1s",
                "--node-monitor-grace-period=20s",
            ],
        }[program]


class Machine:
    """One node. Its disk is a folder, which lasts from boot to boot."""

    def __init__(self, number, folder, images, plane, user_namespace):
        self.name, self._user_namespace = f"real-{number}", user_namespace
        self.disk, self.log, self._process = folder / self.name, folder / f"{self.name}.log", None
        address = f"10.99.0.{number}"
        run("ip", "address", "replace", address, "dev", "lo")
        # Mounted here, as the node's user may not be able to reach the cache.
        for name, source in {**node_programs(), "images": images}.items():
            (self.disk / name).mkdir(parents=True)
            run("mount", "--bind", "-o", "ro", source, self.disk / name)
        self._configure(number, address, plane)
        os.chown(self.disk, namespaces.FIRST_ID, namespaces.FIRST_ID)

    def power_on(self):
        if self._process is None:
            path = ":".join(f"{self.disk}/{name}" for name in ("kubelet/bin", "runtime/bin", "runtime/sbin"))
            env = {"PATH": f"{path}:/usr/sbin:/usr/bin:/sbin:/bin", "PYTHONPATH": str(ROOT)}
            command = [sys.executable, "-m", "tests.real_nodes.machine", self.disk, self._user_namespace]
            self._process = spawn(command, self.log, env)

    def power_off(self):
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None

    def check_running(self):
        assert self._process.poll() is None, self.log.read_text()[-3000:]

    def _configure(self, number, address, plane):
        disk = self.disk
        (disk / "net.d").mkdir()
        # Its leases are under /run, so that a reboot frees them.
        ipam = {"type": "host-local", "subnet": f"10.244.{number}.0/24", "dataDir": "/run/cni"}
        plugin = {"type": "ptp", "ipam": ipam | {"routes": [{"dst": "0.0.0.0/0"}]}}
        network = {"cniVersion": "1.0.0", "name": "pods", "plugins": [plugin]}
        (disk / "net.d/pods.conflist").write_text(json.dumps(network))
        (disk / "containerd.toml").write_text(
            f"""version = 2
            disabled_plugins = ["io.containerd.internal.v1.opt"]
            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "{BUSYBOX}"
            cni = {{bin_dir = "{disk}/cni/lib/cni", conf_dir = "{disk}/net.d"}}
            # None of these can be had in a user namespace.
            disable_apparmor = true
            disable_cgroup = true
            disable_hugetlb_controller = true
            restrict_oom_score_adj = true
            """
        )
        kubelet = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "address": address,
            "healthzPort": 0,
            "nodeLeaseDurationSeconds": 8,
            "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"},
            # The host's cgroups, firewall, swap and disk space are not the node's to manage.
            "featureGates": {"KubeletInUserNamespace": True},
            "cgroupsPerQOS": False,
            "enforceNodeAllocatable": [],
            "makeIPTablesUtilChains": False,
            "failSwapOn": False,
            "localStorageCapacityIsolation": False,
            "imageGCHighThresholdPercent": 100,
            "evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%"},
            "resolvConf": "",
            "staticPodPath": str(disk / "static-pods"),
            "volumePluginDir": "/var/lib/volume-plugins",
        }
        (disk / "static-pods").mkdir()
        (disk / "kubelet.json").write_text(json.dumps(kubelet))
        shutil.copy(plane.ca_file, disk / "ca.crt")
        kubeconfig = plane.kubeconfig.read_text().replace(str(plane.ca_file), str(disk / "ca.crt"))
        (disk / "kubeconfig").write_text(kubeconfig)
        os.chown(disk / "kubeconfig", namespaces.FIRST_ID, -1)
        (disk / "kubeconfig").chmod(0o600)
        flags = [f"--config={disk}/kubelet.json", f"--kubeconfig={disk}/kubeconfig", f"--node-ip={address}"]
        (disk / "kubelet.flags").write_text("\n".join(flags))
