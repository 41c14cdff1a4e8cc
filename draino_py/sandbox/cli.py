"""`draino-sandbox`: a throwaway cluster to try things on."""

import argparse
import json
import shlex
import sys
import time
from pathlib import Path

from draino_py.sandbox.binaries import DEFAULT_KUBERNETES
from draino_py.sandbox.cluster import Cluster
from draino_py.sandbox.command import run_command
from draino_py.sandbox.control_plane import ControlPlane

_WELCOME = """\
Kubernetes {plane.version} is running at {plane.url}, with {count} nodes.
Kubeconfig: {plane.kubeconfig}

In another terminal:

  export KUBECONFIG={kubeconfig} PATH={programs}:"$PATH"
  kubectl create deployment web --image=simulated --replicas=6
  draino --debug --listen=127.0.0.1:10002 --drain-buffer=10s KernelDeadlock &
  kubectl patch node {node} --subresource=status -p '{patch}'
  kubectl describe node {node}

Ctrl-C stops the cluster and deletes it."""


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="draino-sandbox",
        description="Run a real Kubernetes control plane on loopback, with simulated nodes, until Ctrl-C.",
    )
    parser.add_argument("--nodes", type=_count, default=5, metavar="N", help="how many nodes (default: 5)")
    parser.add_argument(
        "--kubernetes",
        metavar="VERSION",
        help=f"such as 1.29 (default: $DRAINO_SANDBOX_KUBERNETES, or {DEFAULT_KUBERNETES})",
    )
    args = parser.parse_args()
    return run_command(parser.prog, lambda: _serve(args.kubernetes, args.nodes), interrupted_status=0)


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a count; write --nodes=5")
    return int(text)


def _serve(version: str | None, count: int) -> None:
    with ControlPlane(version) as plane:
        nodes = Cluster(plane).add_nodes(count, conditions={"KernelDeadlock": "False"})
        broken = {"status": {"conditions": [{"type": "KernelDeadlock", "status": "True"}]}}
        welcome = _WELCOME.format(
            plane=plane,
            count=count,
            kubeconfig=shlex.quote(str(plane.kubeconfig)),
            programs=shlex.quote(f"{plane.kubectl_path.parent}:{Path(sys.executable).parent}"),
            node=nodes[0] if nodes else "NODE",
            patch=json.dumps(broken, separators=(",", ":")),
        )
        print(welcome, flush=True)
        while True:
            plane.check_running()
            time.sleep(1)
