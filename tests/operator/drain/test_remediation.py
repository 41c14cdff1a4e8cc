"""Template steps, with the test in the part of the remediator."""

import pytest

from draino_py.sandbox import builders
from draino_py.sandbox.proxy import Rule
from draino_py.sandbox.waiting import wait_for
from tests.remediator import GROUP, KIND, REMEDIATIONS, install_remediator, step
from tests.story import (
    BROKEN,
    POLICIES,
    add_cron_job,
    await_event,
    await_healed,
    await_phase,
    await_policy,
    catch_up,
    heal,
    jobs,
    record,
    tried,
)


class Remediator:
    def __init__(self, cluster):
        self._api = cluster.api

    def find(self):
        return self._api.find(f"{REMEDIATIONS}/node")

    def take(self, strategy):
        """Starts on the remediation that has this strategy, once there is one."""
        found = wait_for(
            lambda: (each := self.find()) and each["spec"] == {"remediationStrategy": strategy} and each
        )
        self.report(Processing="True", Succeeded="Unknown")
        return found["metadata"]["annotations"]

    def report(self, **statuses):
        conditions = [builders.condition(type, status) for type, status in statuses.items()]
        self._api.patch(f"{REMEDIATIONS}/node/status", {"status": {"conditions": conditions}}, "merge")


@pytest.fixture
def remediator(plane, cluster, repairs):
    install_remediator(plane)
    cluster.add_node("node", labels={"pool": "metal"}, conditions={BROKEN: "True"})
    yield Remediator(cluster)
    plane.api.delete(REMEDIATIONS)


def test_a_failed_remediation_gives_way_and_a_working_one_goes_when_the_node_heals(
    cluster, draino, repairs, remediator
):
    repairs("metal", repair={"steps": [step("first"), step("second")]})
    draino("--policies", BROKEN)
    notes = remediator.take("first")
    assert (notes["remediation.medik8s.io/node-name"], notes["remediation.medik8s.io/template-name"]) == (
        "node",
        "first",
    )
    remediator.report(Processing="False", Succeeded="False")
    remediator.take("second")
    wait_for(lambda: record(cluster, "node")["attempts"][-1].get("created"))
    catch_up(cluster)
    heal(cluster, "node")
    catch_up(cluster)
    assert tried(cluster, "node") == [("first", "failed"), ("second", None)]
    remediator.report(Processing="False", Succeeded="True")
    await_healed(cluster, "node")
    wait_for(lambda: remediator.find() is None, "the remediation to be deleted")


def test_a_timeout_is_told_to_the_remediator_and_a_deleted_node_takes_it_along(
    cluster, draino, repairs, remediator
):
    repairs("metal", repair={"steps": [step("first", timeout="3s")]})
    draino("--policies", BROKEN)
    remediator.take("first")
    await_event(cluster, "node", "NodeQuarantined")
    assert "remediation.medik8s.io/nhc-timed-out" in remediator.find()["metadata"]["annotations"]
    cluster.delete_node("node")
    wait_for(lambda: not remediator.find(), "the garbage collector", 90)


def test_a_missing_template_is_in_the_status_and_anothers_remediation_is_left_alone(
    cluster, draino, repairs, remediator
):
    cluster.api.create(
        REMEDIATIONS, {"apiVersion": f"{GROUP}/v1alpha1", "kind": KIND, "metadata": {"name": "node"}}
    )
    repairs("metal", repair={"steps": [step("third")]})
    draino("--policies", BROKEN)
    await_policy(cluster, "metal")
    [_, repair] = cluster.api.get(f"{POLICIES}/metal")["status"]["conditions"]
    assert (repair["type"], repair["status"]) == ("RepairReady", "False")
    assert f"there is no {KIND}Template draino-repair/third" in repair["message"]
    repairs("metal", repair={"steps": [step("first")]})
    await_event(cluster, "node", "DrainHeld", "something else has made")
    heal(cluster, "node")
    cluster.uncordon("node")
    await_healed(cluster, "node")
    assert remediator.find()


@pytest.mark.parametrize(
    ("down", "words"),
    [(f"/apis/{GROUP}", "draino-repair/first cannot be read"), ("/cronjobs/", "CronJobs cannot be read")],
)
def test_a_step_whose_api_is_down_holds_up_no_drain(cluster, proxy, draino, repairs, remediator, down, words):
    proxy.add(Rule(down, status=503))
    repairs(
        "metal",
        repair={"steps": [step("first")]},
        **({"verify": {"cronJob": "verify"}} if "cron" in down else {}),
    )
    draino("--policies", BROKEN, via=proxy)
    await_phase(cluster, "node", "drained")
    await_event(cluster, "node", "DrainHeld", words)


def test_a_remediation_stays_through_the_check_as_its_deletion_may_uncordon_the_node(
    cluster, draino, repairs, remediator
):
    add_cron_job(cluster, "verify", exit_code="1")
    repairs("metal", repair={"steps": [step("first")]}, verify={"cronJob": "verify"})
    draino("--policies", BROKEN)
    remediator.take("first")
    heal(cluster, "node")
    remediator.report(Processing="False", Succeeded="True")
    await_event(cluster, "node", "NodeQuarantined", "it failed its check")
    assert remediator.find()


def test_a_node_stays_out_while_an_earlier_remediator_works_and_returns_when_its_crd_is_gone(
    plane, cluster, proxy, draino, repairs, remediator
):
    proxy.add(refused := Rule("PATCH .*/selfnoderemediations/", status=403))
    add_cron_job(cluster, "cycle")
    cluster.add_node("spare")
    repairs("metal", repair={"steps": [step("first", timeout="2s"), {"name": "cycle", "cronJob": "cycle"}]})
    draino("--policies", BROKEN, via=proxy)
    remediator.take("first")
    wait_for(lambda: jobs(cluster, "cycle") and refused.hits)
    heal(cluster, "node")
    await_event(cluster, "node", "DrainHeld", "still says Processing=True")

    plane.kubectl("delete", "crd", f"selfnoderemediations.{GROUP}")
    await_healed(cluster, "node", timeout=60)
