"""What the chart makes of its values, and that it keeps in step with the plain manifests."""

import json
import tomllib

import pytest
import yaml

from draino_py.cli import rescheduler
from draino_py.cli.draino_flags import parse_settings
from draino_py.core.errors import UsageError
from draino_py.core.policy.permissions import (
    POD_EVENT_PERMISSIONS,
    REPLICA_PERMISSIONS,
    ROLL_PERMISSIONS,
    RUN_PERMISSIONS,
    Permission,
    required_permissions,
    rescheduler_permissions,
)
from tests.helm.chart import CHART, OLD_VALUES, Refused, container, one
from tests.story import BROKEN, MANIFESTS, ROOT

RESCHEDULER, PLAIN_RESCHEDULER = "draino-rescheduler", "k8s-spot-rescheduler"
ON = {"enabled": True}


def plain(*folders):
    paths = [path for folder in folders for path in (MANIFESTS / folder).glob("*.yaml")]
    return [each for path in paths for each in yaml.safe_load_all(path.read_text())]


def granted(objects, account="draino", namespace="kube-system"):
    def key(kind, name, metadata):
        return kind, name, metadata["namespace"] if kind == "Role" else ""

    roles = [each for each in objects if each["kind"].endswith("Role")]
    rules = {
        key(role["kind"], role["metadata"]["name"], role["metadata"]): role.get("rules", ()) for role in roles
    }
    assert len(rules) == len(roles)
    return {
        Permission(verb, group, resource, each["metadata"].get("namespace", ""))
        for each in objects
        if each.get("subjects") == [{"kind": "ServiceAccount", "name": account, "namespace": namespace}]
        for rule in rules[key(each["roleRef"]["kind"], each["roleRef"]["name"], each["metadata"])]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


def needed(*instance):
    required = (each for each in required_permissions(*instance) if each.resource != "events")
    return {*required, *POD_EVENT_PERMISSIONS, *ROLL_PERMISSIONS, *RUN_PERMISSIONS, *REPLICA_PERMISSIONS}


def comparable(objects, name):
    """A Deployment's spec, without its names, its selector and the two defaults that the chart spells out."""
    spec = one(objects, "Deployment", name)["spec"]
    spec = json.loads(json.dumps(spec).replace(json.dumps(spec["selector"]["matchLabels"]), '"selector"'))
    pod = spec["template"]["spec"]
    assert pod.pop("serviceAccountName") == name
    pod["containers"][0].pop("imagePullPolicy", None)
    return spec["replicas"], pod


def test_the_chart_passes_lint_and_names_this_version(helm):
    helm("lint", "--strict", CHART, conditions=[BROKEN], rescheduler=ON, serviceMonitor=ON, prometheusRule=ON)
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert container(helm.render())["image"] == f"draino-py:{version}"


def test_the_operator_is_that_of_the_plain_manifests(helm):
    rendered, shipped = helm.render(conditions=[]), plain(".")
    kinds = sorted(each["kind"] for each in shipped if each["kind"] != "CustomResourceDefinition")
    assert sorted(each["kind"] for each in rendered) == kinds
    assert comparable(rendered, "draino") == comparable(shipped, "draino")
    selector = one(rendered, "Deployment")["spec"]["selector"]
    budget = one(shipped, "PodDisruptionBudget")["spec"] | {"selector": selector}
    assert one(rendered, "PodDisruptionBudget")["spec"] == budget


def test_the_rescheduler_is_that_of_the_plain_manifests(helm):
    rendered, shipped = helm.render(rescheduler=ON), plain("rescheduler")
    assert granted(rendered, RESCHEDULER) == granted(shipped, PLAIN_RESCHEDULER)
    ours, theirs = comparable(rendered, RESCHEDULER), comparable(shipped, PLAIN_RESCHEDULER)
    our_command, their_command = (pod["containers"][0].pop("command") for _, pod in (ours, theirs))
    assert ours == theirs
    assert our_command[0] == their_command[0]
    assert rescheduler.parse_settings(our_command[1:]) == rescheduler.parse_settings(their_command[1:])


@pytest.mark.parametrize(
    ("values", "folders"),
    [
        ({}, []),
        ({"extraArgs": {"surge-deployments": None}}, ["surge"]),
        ({"extraArgs": {"require-capacity": True}}, ["capacity"]),
        ({"extraArgs": {"drained-label": ["a=b", "c=d"]}}, ["hand-over"]),
        ({"extraArgs": {"drained-annotation=a=b": ""}}, ["hand-over"]),
        ({"extraArgs": {"drained-label": [], "no-surge-deployments": ""}}, []),
        ({"extraArgs": ["--surge-deployments", "--drained-label", "a=b"]}, ["surge", "hand-over"]),
        ({"extraArgs": []}, []),
        ({"extraArgs": ["--reserve-capacity", "--pod-events"]}, ["reserve", "pod-events"]),
        ({"extraArgs": ["--history"]}, ["history"]),
        ({"extraArgs": {"policies": True}, "conditions": []}, ["policies"]),
        ({"conditions": ["--surge-deployments", "--require-capacity", BROKEN]}, ["surge", "capacity"]),
    ],
)
def test_optional_permissions_come_with_their_flags(helm, values, folders):
    rendered = helm.render(**values)
    config = parse_settings(container(rendered)["command"][1:], {}).config
    assert granted(rendered) == granted(plain(".", *folders))
    assert granted(rendered) == needed(config, "kube-system", "draino")


@pytest.mark.parametrize("namespace", ["locks", "default"])
def test_roles_and_the_rescheduler_follow_the_namespace_flag(helm, namespace):
    flags = {"namespace": namespace, "leader-election-token-name": "gpu"}
    rendered = helm.render(namespace="tools", extraArgs=flags, rescheduler=ON)
    config = parse_settings(container(rendered)["command"][1:], {}).config
    assert granted(rendered, "draino", "tools") == needed(config, namespace, "gpu")
    pause = rescheduler.parse_settings(container(rendered, RESCHEDULER)["command"][1:]).pause
    assert pause == (namespace, "gpu-pause")
    assert granted(rendered, RESCHEDULER, "tools") == set(rescheduler_permissions(namespace, "", *pause))
    assert "priorityClassName" not in one(rendered, "Deployment")["spec"]["template"]["spec"]


def test_values_written_for_the_old_chart_give_the_same_flags(helm):
    assert container(helm.render(f"--values={OLD_VALUES}"))["command"] == [
        "/draino",
        BROKEN,
        "Ready=Unknown,10m",
        "--drain-buffer=0",
        "--evict-daemonset-pods=true",
        "--evict-emptydir-pods",
        "--evict-unreplicated-pods",
        "--node-label-expr=metadata.labels['pool'] == 'workers'",
    ]


def test_a_list_of_flags_is_passed_as_it_is_and_roles_and_ports_follow(helm):
    flags = ["--namespace", "locks", "--listen=:8080", "--max-pending-pods", 1000000, "-d"]
    mover = ON | {"extraArgs": ["-v", 2, "--listen-address", ":9000", "--namespace=spot"]}
    rendered = helm.render(extraArgs=flags, rescheduler=mover)

    assert container(rendered)["command"] == ["/draino", BROKEN, *map(str, flags)]
    config = parse_settings(container(rendered)["command"][1:], {}).config
    assert granted(rendered) == needed(config, "locks", "draino")
    settings = rescheduler.parse_settings(container(rendered, RESCHEDULER)["command"][1:])
    assert (settings.dry_run, settings.verbosity, settings.pause) == (True, 2, ("locks", "draino-pause"))
    assert granted(rendered, RESCHEDULER) == set(rescheduler_permissions("spot", "", *settings.pause))
    ports = [container(rendered, name)["ports"][0]["containerPort"] for name in ("draino", RESCHEDULER)]
    assert ports == [8080, 9000]


def test_a_flag_left_without_its_value_swallows_no_condition(helm):
    rendered = helm.render(conditions=[BROKEN, "Other"], extraArgs={"protected-pod-annotation": ""})
    with pytest.raises(UsageError, match="needs a value"):
        parse_settings(container(rendered)["command"][1:], {})


def test_lists_repeat_numbers_stay_whole_and_the_port_follows(helm):
    flags = {"listen": ":8080", "max-pending-pods": 1000000, "protected-pod-annotation": ["a=b: #c", "d"]}
    rendered = container(helm.render(extraArgs=flags, image={"tag": 4508531}))
    assert rendered["command"][3:] == [
        "--max-pending-pods=1000000",
        "--protected-pod-annotation=a=b: #c",
        "--protected-pod-annotation=d",
    ]
    assert rendered["image"] == "draino-py:4508531"
    assert rendered["ports"][0]["containerPort"] == rendered["livenessProbe"]["httpGet"]["port"] == 8080


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"conditions": ["Ready=Unknown", "10m"]}, "quote a condition that has a comma"),
        ({"extraArgs": {"skip-drain": False}}, "extraArgs.skip-drain: false is refused"),
        ({"extraArgs": {"--skip-drain": ""}}, "without its leading dashes"),
        ({"extraArgs": {"listen": "localhost"}}, "needs a port"),
        ({"image": {"repository": "planetlabs/draino"}}, "is the Go program"),
        ({"securityContext": {"fsGroup": "101"}}, "(?s)schema.*fsGroup"),
        ({"dryrun": True}, "write dryRun"),
        ({"dyrRun": True}, "write dryRun"),
        ({"dryRuns": True}, "write dryRun"),
        ({"extrArgs": {"max-cordoned": 1}}, "write extraArgs"),
        ({"dryRun": "false"}, "(?s)schema.*dryRun"),
        ({"rescheduler": {"dry_run": True}}, "rescheduler.dry_run would be ignored.*write dryRun"),
        ({"serviceMonitor": {"dryRun": True}}, "serviceMonitor.dryRun would be ignored"),
        ({"extraArgs": ["drain-buffer=5m"]}, "write --drain-buffer=5m"),
        ({"extraArgs": ["--skip-drain", "dry-run"]}, "write --dry-run"),
        ({"extraArgs": ["--skip-drain=false"]}, "extraArgs.skip-drain: false is refused"),
    ],
)
def test_bad_values_are_refused_with_the_cause(helm, values, message):
    with pytest.raises(Refused, match=message):
        helm.render(**values)


@pytest.mark.parametrize(
    ("values", "name", "app"),
    [
        ({"release": "nodes"}, "nodes-draino", "draino"),
        ({"release": "draino-gpu"}, "draino-gpu", "draino"),
        ({"release": "nodes", "nameOverride": "medic"}, "nodes-medic", "medic"),
        ({"release": "nodes", "fullnameOverride": "medic"}, "medic", "draino"),
    ],
)
def test_names_and_the_selector_are_those_of_the_old_chart(helm, values, name, app):
    rendered = helm.render(**values)
    assert {each["metadata"]["name"] for each in rendered} == {name}
    selector = {"app.kubernetes.io/name": app, "app.kubernetes.io/instance": values["release"]}
    assert one(rendered, "Deployment", name)["spec"]["selector"] == {"matchLabels": selector}


def test_your_own_account_and_a_webhook_from_a_secret(helm):
    [deployment] = helm.render(
        rbac={"create": False, "serviceAccountName": "mine"},
        podDisruptionBudget={"enabled": False},
        webhook={"secretName": "chat"},
    )
    assert deployment["spec"]["template"]["spec"]["serviceAccountName"] == "mine"
    variable = container([deployment])["env"][-1]
    assert variable["valueFrom"] == {"secretKeyRef": {"name": "chat", "key": "url"}}
    assert parse_settings([BROKEN], {variable["name"]: "http://127.0.0.1/hook"}).webhook_url


def test_each_service_monitor_leads_to_its_own_pods(helm):
    rendered = helm.render(rescheduler=ON, serviceMonitor=ON | {"labels": {"release": "prometheus"}})
    for name in ("draino", RESCHEDULER):
        monitor, service = one(rendered, "ServiceMonitor", name), one(rendered, "Service", name)
        assert monitor["metadata"]["labels"]["release"] == "prometheus"
        assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
        [port] = service["spec"]["ports"]
        assert monitor["spec"]["endpoints"][0]["port"] == port["name"]
        assert port["targetPort"] == container(rendered, name)["ports"][0]["name"]
        assert [name] == [
            each["metadata"]["name"]
            for each in rendered
            if each["kind"] == "Deployment"
            and service["spec"]["selector"].items() <= each["spec"]["template"]["metadata"]["labels"].items()
        ]


def test_the_alert_rules_are_those_of_the_plain_manifests(helm):
    shipped = (MANIFESTS / "monitoring" / "alerts.yaml").read_text()
    assert one(helm.render(prometheusRule=ON), "PrometheusRule")["spec"] == yaml.safe_load(shipped)
    url = "https://example.com/runbooks?a=b&c=d"
    narrowed = helm.render(prometheusRule=ON | {"runbookUrl": url}, serviceMonitor=ON)
    expected = shipped.replace('job!=""', 'job="draino", namespace="kube-system"')
    assert one(narrowed, "PrometheusRule")["spec"] == yaml.safe_load(
        expected.replace("docs/runbooks.md", url)
    )


def test_the_monitoring_values_of_the_old_charts_forks_work(helm):
    rule = {"alert": "Mine", "expr": 'up{job!=""} == 0', "annotations": {"summary": "{{ $labels.job }}"}}
    rendered = helm.render(
        serviceMonitor=ON | {"scrapeTimeout": "10s", "annotations": {"team": "nodes"}},
        prometheusRule=ON | {"rules": [rule]},
    )
    monitor = one(rendered, "ServiceMonitor")
    assert monitor["metadata"]["annotations"] == {"team": "nodes"}
    assert monitor["spec"]["endpoints"] == [{"port": "http", "interval": "30s", "scrapeTimeout": "10s"}]
    ours, extra = one(rendered, "PrometheusRule")["spec"]["groups"]
    assert (ours["name"], extra) == ("draino", {"name": "draino-extra", "rules": [rule]})


def test_the_roles_name_their_own_lease_and_pause(helm):
    rendered = helm.render(extraArgs={"leader-election-token-name": "gpu"}, rescheduler=ON)

    def names(role, resource, verb):
        roles = (each for each in rendered if (each["kind"], each["metadata"]["name"]) == ("Role", role))
        rules = (rule for each in roles for rule in each["rules"] if resource in rule["resources"])
        return sorted(name for rule in rules if verb in rule["verbs"] for name in rule["resourceNames"])

    assert names("draino", "leases", "update") == names("draino", "leases", "get") == ["gpu", "gpu-dry-run"]
    assert names("draino", "configmaps", "list") == names(RESCHEDULER, "configmaps", "watch") == ["gpu-pause"]
    own = [PLAIN_RESCHEDULER, f"{PLAIN_RESCHEDULER}-dry-run"]
    assert names(RESCHEDULER, "leases", "update") == own
    assert names(RESCHEDULER, "leases", "get") == ["gpu", *own]


def test_a_digest_replaces_the_tag(helm):
    digest = f"sha256:{'0' * 64}"
    assert container(helm.render(image={"tag": "1", "digest": digest}))["image"] == f"draino-py@{digest}"
    with pytest.raises(Refused, match="digest"):
        helm.render(image={"digest": "0" * 64})


def test_extra_variables_reach_both_programs_unless_the_roles_would_not_follow(helm):
    proxy = {"name": "HTTPS_PROXY", "value": "http://proxy:3128"}
    rendered = helm.render(extraEnv=[proxy], rescheduler=ON, webhook={"secretName": "hook"})
    assert container(rendered)["env"][-1] == container(rendered, RESCHEDULER)["env"][-1] == proxy
    assert container(rendered)["env"][-2]["name"] == "DRAINO_WEBHOOK_URL"
    with pytest.raises(Refused, match=r"set extraArgs\.surge-deployments instead"):
        helm.render(extraEnv=[{"name": "DRAINO_SURGE_DEPLOYMENTS", "value": "true"}])


def test_the_network_policy_follows_the_port_and_takes_the_users_rules(helm):
    peers, egress = [{"namespaceSelector": {}}], [{"to": [{"ipBlock": {"cidr": "192.0.2.1/32"}}]}]
    rendered = helm.render(networkPolicy=ON | {"from": peers, "egress": egress}, extraArgs={"listen": ":81"})
    assert one(rendered, "NetworkPolicy")["spec"] == {
        "podSelector": one(rendered, "Deployment")["spec"]["selector"],
        "policyTypes": ["Ingress", "Egress"],
        "ingress": [{"ports": [{"port": 81}], "from": peers}],
        "egress": egress,
    }
    [default] = one(helm.render(networkPolicy=ON), "NetworkPolicy")["spec"]["egress"]
    assert {"port": 443} in default["ports"]


@pytest.mark.parametrize(
    ("values", "folders", "others"),
    [
        (
            {"policies": {"a": {"nodeSelector": {}, "surgeDeployments": True, "requireCapacity": False}}},
            ["policies", "surge"],
            ["DrainPolicy"],
        ),
        (
            {"policies": {"a": {"reserveCapacity": True}, "off": None}},
            ["policies", "reserve"],
            ["DrainPolicy", "Namespace", "PriorityClass"],
        ),
        ({"rolls": {"a": {"until": "Rebooted"}}}, [], ["NodeRoll"]),
        (
            {"rolls": {"a": {"stages": [{"afterReturn": {"cronJob": "b"}}]}}},
            ["repair"],
            ["Namespace", "NodeRoll"],
        ),
        (
            {"cronJobs": {"verify": True, "reboot": False}, "extraArgs": {"repair-namespace": "kube-system"}},
            None,
            ["CronJob"],
        ),
    ],
)
def test_flags_roles_and_namespaces_follow_from_what_the_values_use(helm, values, folders, others):
    rendered = helm.render(**values)
    usual = {each["kind"] for each in helm.render()}
    assert sorted(each["kind"] for each in rendered if each["kind"] not in usual) == others
    assert folders is None or granted(rendered) == granted(plain(".", *folders))
    assert ("--policies" in container(rendered)["command"]) == ("policies" in values)


def test_policies_can_have_more_roles_and_the_rescheduler_reads_them(helm):
    rendered = helm.render(extraArgs=["--policies"], rbac={"extraRoles": ["surge", "repair"]}, rescheduler=ON)
    assert granted(rendered) == granted(plain(".", "policies", "surge", "repair"))
    assert granted(rendered, RESCHEDULER) == granted(plain("rescheduler", "policies"), PLAIN_RESCHEDULER)


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"rolls": {"a": {"nodeSelector": {"pool": "web"}, "until": "Rebooted"}}}, "pool"),
        (
            {"rolls": {"a": {"nodeSelector": {}, "until": "Rebooted", "onlyif": [{"condition": "A"}]}}},
            "onlyif",
        ),
        ({"rolls": {"a": {"nodeSelector": {}, "until": "Rebooted", "onlyIf": []}}}, "onlyIf"),
        (
            {"rolls": {"a": {"nodeSelector": {}, "until": "Rebooted", "stages": [{"name": "a", "cout": 1}]}}},
            "cout",
        ),
        ({"policies": {"a": {"nodeSelector": {}, "dryrun": True}}}, "dryrun"),
        ({"extraArg": {"node-label": "pool=web"}}, "write extraArgs"),
    ],
)
def test_a_slip_that_would_take_more_nodes_is_refused(helm, values, named):
    with pytest.raises(Refused, match=named):
        helm.render(**values)


@pytest.mark.parametrize("spec", [{"onlyIf": None}, {"nodeSelector": {"matchLabels": {"pool": None}}}])
def test_a_value_that_was_left_empty_takes_no_more_nodes(helm, spec):
    with pytest.raises(Refused, match=r"onlyIf|pool"):
        helm.render(rolls={"a": {"nodeSelector": {}, "until": "Rebooted"} | spec})


def test_the_network_policy_lets_the_operator_ask_prometheus(helm):
    objects = helm.render(
        networkPolicy=ON, extraArgs={"prometheus-url": "http://mimir.monitoring:8080/prometheus"}
    )
    ports = [
        port["port"] for rule in one(objects, "NetworkPolicy")["spec"]["egress"] for port in rule["ports"]
    ]
    assert 8080 in ports


def test_every_pod_that_we_ship_selects_linux(helm):
    objects = [
        *helm.render(rescheduler=ON, cronJobs={"reboot": True, "verify": True}),
        *plain("", "rescheduler"),
    ]
    specs = [each["spec"] for each in objects if each["kind"] in ("Deployment", "CronJob")]
    pods = [each.get("jobTemplate", {"spec": each})["spec"]["template"]["spec"] for each in specs]
    assert [pod.get("nodeSelector") for pod in pods] == [{"kubernetes.io/os": "linux"}] * 6
