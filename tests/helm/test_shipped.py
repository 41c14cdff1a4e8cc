"""The updates, the reboots and the detector: each is one value of the chart and one Kustomize component."""

import json
import subprocess

import pytest
import yaml

from draino_py.cli.draino_flags import parse_settings
from draino_py.core.policy.node_roll import read_roll
from draino_py.sandbox.binaries import fetch, kubernetes_version
from tests.helm.chart import Refused, container, one
from tests.helm.test_rendering import ON, granted, plain
from tests.story import MANIFESTS

SHIPPED_KINDS = ("NodeRoll", "CronJob", "DaemonSet", "ConfigMap", "ResourceQuota")


def kustomized(folder, *components):
    (folder / "manifests").symlink_to(MANIFESTS)
    (folder / "Kustomization").write_text(json.dumps({"components": [f"manifests/{e}" for e in components]}))
    program = fetch("kubernetes-client", kubernetes_version(), "kubectl")["kubectl"]
    return list(yaml.safe_load_all(subprocess.check_output([program, "kustomize", folder])))


def specs(objects):
    return {
        (each["kind"], each["metadata"]["name"]): each.get("spec") or each["data"]
        for each in objects
        if each["kind"] in SHIPPED_KINDS and each["metadata"]["name"] != "verify"
    }


@pytest.mark.parametrize("names", [["updates"], ["reboots"], ["detector"], ["updates", "reboots"]])
def test_a_value_and_its_component_give_the_same_objects(helm, tmp_path, names):
    rendered = helm.render(conditions=[], **dict.fromkeys(names, ON))
    assert specs(rendered) == specs(kustomized(tmp_path, *names)) != {}


@pytest.mark.parametrize("name", ["updates", "reboots"])
def test_one_value_gives_a_live_roll_with_its_role_and_every_cron_job_that_it_names(helm, name):
    rendered = helm.render(conditions=[], **{name: ON})
    assert not parse_settings(container(rendered)["command"][1:], {}).dry_run
    assert granted(plain("repair")) <= granted(rendered)
    roll = read_roll(name, one(rendered, "NodeRoll", name)["spec"])
    assert roll.problem == ""
    assert all(one(rendered, "CronJob", each) for each in roll.spec.cron_jobs_on_the_node)


def test_the_server_takes_all_that_ships(plane, cluster, draino, repair_jobs):
    for folder in ("updates", "reboots", "detector", "upgrades"):
        plane.kubectl("apply", "--dry-run=server", "-f", MANIFESTS / folder)
        for each in (each for each in plain(folder) if each["kind"] == "NodeRoll"):
            assert read_roll("roll", each["spec"]).problem == ""


def test_the_detector_is_off_by_default_and_for_those_who_have_one(helm):
    for values in ({}, {"updates": ON}, {"reboots": ON, "detector": {"enabled": False}}):
        assert "DaemonSet" not in {each["kind"] for each in helm.render(**values)}


def test_a_field_of_the_values_replaces_the_shipped_rolls(helm):
    own = {"nodeSelector": {"matchLabels": {"pool": "web"}}, "windows": ["Sat 02:00-06:00"]}
    spec = one(helm.render(updates=ON | {"roll": own}), "NodeRoll", "updates")["spec"]
    assert spec == one(plain("updates"), "NodeRoll", "updates")["spec"] | own


@pytest.mark.parametrize(
    ("values", "advice"),
    [
        ({"updates": ON | {"windows": ["Sat 02:00-06:00"]}}, "goes under updates.roll"),
        ({"updates": ON | {"roll": {"window": ["Sat 02:00-06:00"]}}}, "window"),
        ({"updates": ON, "rolls": {"updates": {"until": "Rebooted"}}}, "rename it"),
        ({"imageRegistry": "https://registry.example.com"}, "imageRegistry"),
    ],
)
def test_a_slip_is_refused(helm, values, advice):
    with pytest.raises(Refused, match=advice):
        helm.render(**values)


def test_one_value_sets_the_registry_of_every_image(helm):
    values = {"updates": ON, "reboots": ON, "rescheduler": ON, "cronJobs": {"verify": True}}
    text = yaml.safe_dump_all(helm.render(imageRegistry="mirror.example.com:5000/all/", **values))
    images = {line.split("image: ")[1].rpartition(":")[0] for line in text.splitlines() if " image: " in line}
    names = ("draino-py", "busybox", "node-problem-detector/node-problem-detector")
    assert images == {f"mirror.example.com:5000/all/{each}" for each in names}


@pytest.mark.parametrize(("values", "is_a_dry_run"), [({}, True), ({"dryRun": False}, False)])
def test_with_nothing_to_do_it_watches_a_stock_detectors_conditions(helm, values, is_a_dry_run):
    settings = parse_settings(container(helm.render(conditions=[], **values))["command"][1:], {})
    stock = one(plain("policies/examples"), "DrainPolicy", "node-problem-detector")["spec"]["triggers"]
    assert {each.type for each in settings.config.policy.triggers} == {e["condition"] for e in stock} - {
        "Ready"
    }
    assert settings.dry_run == is_a_dry_run
