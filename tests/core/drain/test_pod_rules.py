from datetime import timedelta

import pytest

from draino_py.core.drain.pod_rules import (
    SAFE_TO_EVICT_ANNOTATION,
    SAFE_VOLUMES_ANNOTATION,
    Left,
    Undecided,
    grace_seconds,
    judge,
)
from draino_py.core.policy.settings import PodPolicy
from tests.core.builders import controller, pod

DAEMONS, STATEFUL = controller("DaemonSet"), controller("StatefulSet")
EXIST = {DAEMONS: True, STATEFUL: True}
SAFE = "cluster-autoscaler.kubernetes.io/safe-to-evict"
SWITCHES = {f"evict_{kind}_pods": True for kind in ("daemonset", "statefulset", "emptydir", "unreplicated")}


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"controller": controller("Job", "batch")},
        {"controller": controller("Rollout", "argoproj.io")},
        {"controller": controller("StatefulSet", "apps.kruise.io")},
        {"controller": None, "finished": True},
        {"annotations": {SAFE: "true"}},
    ],
)
def test_evicted_by_default(fields):
    assert judge(pod(**fields), PodPolicy(), EXIST) is None


@pytest.mark.parametrize(
    ("fields", "kind"),
    [
        ({"controller": DAEMONS}, "daemonset"),
        ({"controller": STATEFUL}, "statefulset"),
        ({"has_empty_dir": True}, "emptydir"),
        ({"controller": None}, "unreplicated"),
    ],
)
def test_only_the_flag_that_the_reason_names_lets_the_pod_go(fields, kind):
    switch = f"evict_{kind}_pods"
    all_others = PodPolicy(**SWITCHES | {switch: False})
    assert f"--evict-{kind}-pods" in judge(pod(**fields), all_others, EXIST).reason
    assert judge(pod(**fields), PodPolicy(**{switch: True}), EXIST) is None


@pytest.mark.parametrize(
    ("annotations", "reason"),
    [({"kubernetes.io/config.mirror": ""}, "a mirror pod"), ({SAFE: "false"}, f"annotated {SAFE}=false")],
)
def test_no_flag_lets_these_go(annotations, reason):
    assert judge(pod(annotations=annotations), PodPolicy(**SWITCHES), EXIST) == Left(reason)


@pytest.mark.parametrize(
    ("wanted", "annotations", "stays"),
    [
        (None, {"keep": "anything"}, True),
        (None, {"keep": ""}, True),
        (None, {"other": "yes"}, False),
        ("yes", {"keep": "yes"}, True),
        ("yes", {"keep": "no"}, False),
        ("", {"keep": "yes"}, False),
    ],
)
def test_a_protected_annotation(wanted, annotations, stays):
    policy = PodPolicy(protected_pod_annotations=(("absent", None), ("keep", wanted)), **SWITCHES)
    left = Left("protected by --protected-pod-annotation=keep")
    assert judge(pod(annotations=annotations), policy, {}) == (left if stays else None)


@pytest.mark.parametrize("owner", [DAEMONS, STATEFUL])
def test_a_controller_keeps_its_pod_only_while_it_exists(owner):
    assert judge(pod(controller=owner), PodPolicy(), {}) == Undecided(owner)
    assert judge(pod(controller=owner), PodPolicy(), {owner: False}) is None


@pytest.mark.parametrize("exists", [{}, {DAEMONS: False}])
def test_another_rule_keeps_a_pod_whatever_became_of_its_controller(exists):
    assert "emptyDir" in judge(pod(controller=DAEMONS, has_empty_dir=True), PodPolicy(), exists).reason


@pytest.mark.parametrize(
    ("own", "most", "given"),
    [(30, 480, 30), (3600, 480, 480), (0, 480, 0), (30, 0, 0), (30, 0.25, 1), (30, 1.9, 1)],
)
def test_the_grace_period(own, most, given):
    assert grace_seconds(pod(grace_seconds=own), PodPolicy(max_grace_period=timedelta(seconds=most))) == given


SAFE, DISK = {SAFE_TO_EVICT_ANNOTATION: "true"}, {"has_empty_dir": True, "scratch_disks": ("a", "b")}


@pytest.mark.parametrize(
    ("details", "goes"),
    [
        ({"has_empty_dir": True}, True),
        (DISK, False),
        (DISK | {"annotations": SAFE}, True),
        (DISK | {"annotations": {SAFE_VOLUMES_ANNOTATION: "a,b"}}, True),
        (DISK | {"annotations": {SAFE_VOLUMES_ANNOTATION: "a"}}, False),
        ({"has_empty_dir": True, "annotations": {SAFE_TO_EVICT_ANNOTATION: "false"}}, False),
        ({"controller": None, "annotations": SAFE}, True),
        ({"controller": controller("StatefulSet"), "annotations": SAFE}, True),
        ({"controller": controller("DaemonSet"), "annotations": SAFE}, False),
        ({"namespace": "vault", "annotations": SAFE}, False),
    ],
)
def test_cluster_autoscalers_rules_apply_only_with_the_flag_which_the_reason_names(details, goes):
    marked = pod(**details)
    without, honoured = (
        judge(
            marked,
            PodPolicy(protected_namespaces=("vault",), honor_safe_to_evict=on),
            {marked.controller: True},
        )
        for on in (False, True)
    )

    assert (honoured is None, "--honor-safe-to-evict" in without.reason) == (goes, goes)
