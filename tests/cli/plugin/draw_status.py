"""Draws docs/status.svg from the real plugin's output: python -m tests.cli.plugin.draw_status"""

import subprocess
import sys
from html import escape

from draino_py.cli.plugin.output import COLOURS, CYAN, GREEN, RED, YELLOW
from draino_py.sandbox import builders
from draino_py.sandbox.children import isolated_environment
from draino_py.sandbox.cluster import Cluster
from draino_py.sandbox.control_plane import ControlPlane
from draino_py.sandbox.operator_process import OperatorProcess
from draino_py.sandbox.waiting import wait_for
from tests.story import BROKEN, MANIFESTS, NEVER_STOPS, ROOT, add_budget, await_running, break_in_order, lease

INKS = {RED: "#f47067", GREEN: "#57ab5a", YELLOW: "#e3b341", CYAN: "#56d4dd"}
CHARACTER, LINE, MARGIN = 7.85, 18, 16


def status_of_a_bad_night():
    with ControlPlane() as plane:
        plane.kubectl("apply", "-f", MANIFESTS / "rbac.yaml")
        cluster = Cluster(plane)
        nodes = cluster.add_nodes(15, conditions={BROKEN: "False"})
        pinned = {"kubernetes.io/hostname": nodes[3]}
        cluster.create(builders.deployment("web", 6, annotations=NEVER_STOPS, nodeSelector=pinned))
        await_running(cluster, "web", 6)
        add_budget(cluster, "web", "web", maxUnavailable=1)
        flags = ["--max-unhealthy=30%", BROKEN, "Ready=Unknown,10m"]
        with OperatorProcess(flags, plane.kubeconfig) as operator:
            operator.wait_ready()
            break_in_order(cluster, nodes[3], nodes[8], nodes[10])
            cluster.set_condition(nodes[12], BROKEN)
            wait_for(lambda: "draino/policy" in lease(cluster)["metadata"].get("annotations", {}))
            command = [
                sys.executable,
                "-m",
                "draino_py.cli.plugin",
                "status",
                f"--kubeconfig={plane.kubeconfig}",
            ]
            return subprocess.check_output(command, text=True, env=isolated_environment(plane.directory))


def draw(lines):
    def painted(word):
        return f'<tspan fill="{INKS[COLOURS[word]]}">{word}</tspan>' if word in COLOURS else escape(word)

    width, height = round(max(map(len, lines)) * CHARACTER) + 2 * MARGIN, len(lines) * LINE + 2 * MARGIN
    rows = [
        f'<text x="{MARGIN}" y="{MARGIN + 13 + number * LINE}" xml:space="preserve">'
        f"{' '.join(map(painted, line.split(' ')))}</text>"
        for number, line in enumerate(lines)
    ]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}">',
            '<rect width="100%" height="100%" rx="6" fill="#1c2128"/>',
            '<g font-family="ui-monospace,Menlo,DejaVu Sans Mono,monospace" font-size="13" fill="#d1d7e0">',
            *rows,
            "</g></svg>\n",
        ]
    )


if __name__ == "__main__":
    (ROOT / "docs" / "status.svg").write_text(
        draw(["$ kubectl draino status", *status_of_a_bad_night().splitlines()])
    )
