"""The shipped updates, from one value of the chart, with the real apt and dnf."""

import pytest

from draino_py.sandbox.waiting import wait_for
from tests.cli.plugin.running import Plugin
from tests.real_nodes.installs import await_operator
from tests.real_nodes.packages import AptRepository, DnfRepository, run_on, start_on
from tests.real_nodes.test_4_repair import boot_of
from tests.story import await_roll, cordoned_among, jobs, report_rows

pytestmark = [pytest.mark.timeout(500), pytest.mark.installed_by("chart")]
STAGES = [{"name": "canary", "count": 1, "soak": "1s"}]


@pytest.fixture
def updates(cluster, install):
    def apply(**roll):
        install.apply_updates(stages=STAGES, **roll)
        await_operator(cluster)

    yield apply
    install.apply_with_repairs()
    cluster.plane.kubectl("annotate", "nodes", "--all", "draino/hold=true")
    cluster.plane.kubectl("uncordon", "-lkubernetes.io/os")
    wait_for(lambda: "draino/record" not in cluster.plane.kubectl("get", "nodes", "-oyaml").stdout)
    cluster.plane.kubectl("annotate", "nodes", "--all", "draino/hold-")


def rows(cluster):
    return report_rows(Plugin(cluster.plane), name="updates")


def test_apt_updates_a_node_leaves_one_that_is_up_to_date_and_a_broken_package_stops_at_the_canary(
    cluster, machines, updates
):
    old, *current = machines
    disk = machines[old].disk
    repository = AptRepository(disk.parent / "debs")
    for name, version in (("demo", "1"), ("demo", "2"), ("held", "1"), ("held", "2")):
        repository.publish(name, version)
    for node in machines:
        repository.install_on(cluster, node, *(["demo=1", "held=1"] if node == old else ["demo"]))
    run_on(cluster, old, "apt-mark hold held; echo mine >/var/lib/demo/settings")
    lock = "import fcntl, os, time; fcntl.lockf(os.open('/var/lib/apt/lists/lock', 1), 2); time.sleep(300)"
    start_on(cluster, old, f'python3 -c "{lock}" & until [ -e /var/lib/unlock ]; do sleep 0.2; done; kill $!')
    boots = {node: boot_of(cluster, node) for node in machines}

    updates()
    logs = ("-n", "draino-repair", "logs", "-ldraino.dev/step=prepare")
    wait_for(
        lambda: "Waiting for the package" in cluster.plane.kubectl(*logs, check=False).stdout, timeout=90
    )
    (disk / "lib/unlock").touch()
    await_roll(cluster, "Complete", "3 nodes done", name="updates", timeout=200)
    files = ("demo/version", "demo/settings", "held/version")
    assert [(disk / "lib" / each).read_text() for each in files] == ["2", "mine\n", "1"]
    assert [node for node in machines if boot_of(cluster, node) != boots[node]] == [old]
    events = (each["message"] for node in current for each in cluster.events(node, "CordonSucceeded"))
    assert not any("roll updates" in each for each in events)

    repository.publish("demo", "3", "echo the migration has failed; exit 1")
    updates(revision="broken")
    await_roll(cluster, "Failed", "the step install", name="updates", timeout=120)
    [canary] = cordoned_among(cluster, machines)
    assert "the migration has failed" in rows(cluster)[canary]["output"]
    assert "the migration has failed" in Plugin(cluster.plane)("report", "updates").stdout
    versions = [(each.disk / "lib/demo/version").read_text() for each in machines.values()]
    assert sorted(versions) == ["2", "2", "3"]


def test_dnf_installs_what_is_due_fails_with_a_packages_script_and_an_unknown_system_says_so(
    cluster, machines, updates
):
    node = min(machines)
    disk, release = machines[node].disk, (machines[node].disk / "os-release").read_text()
    install = {"name": "install", "cronJob": "install-updates", "runOn": "Node"}

    def roll(revision, ending, containing, **more):
        updates(revision=revision, nodeNames=[node], steps=[install], **more)
        await_roll(cluster, ending, containing, name="updates", timeout=120)
        return rows(cluster)[node]

    try:
        (disk / "os-release").write_text('ID=flatcar\nPRETTY_NAME="Flatcar Container Linux"\n')
        row = roll("unknown", "Failed", "3 times", prepare={"cronJob": "download-updates", "timeout": "8s"})
        assert "runs Flatcar Container Linux, which is patched by neither apt nor dnf" in row["output"]

        repository = DnfRepository(cluster, machines[node])
        repository.publish("rpm-demo", "1")
        run_on(cluster, node, "dnf -y install rpm-demo; rm -f /run/draino-updates-installed")
        installs = len(jobs(cluster, "install"))
        assert "nothing to do" in roll("current", "Complete", "1 node done")["note"]
        assert len(jobs(cluster, "install")) == installs

        repository.publish("rpm-demo", "2")
        roll("second", "Complete", "1 node done")
        assert (disk / "lib/dnf-root/var/lib/rpm-demo/version").read_text() == "2"

        repository.publish("rpm-demo", "3", "error('the migration has failed')")
        assert "scriptlet" in roll("third", "Failed", "the step install")["output"]
    finally:
        (disk / "os-release").write_text(release)
