import re
import shlex
from datetime import timedelta
from operator import attrgetter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from draino_py.cli.draino_flags import DRAINO, parse_config, parse_settings
from draino_py.core.errors import UsageError
from draino_py.core.policy.amounts import Amount
from draino_py.core.policy.expressions import parse_expression
from draino_py.core.policy.settings import Config, Policy
from draino_py.core.policy.triggers import parse_condition
from draino_py.core.policy.windows import parse_window
from draino_py.core.values.labels import EVERY_NODE, RequiredLabels
from draino_py.core.values.selectors import parse_selector
from draino_py.operator.runtime.settings import Address, Election, Prometheus, Settings

EXPRESSION = "metadata.labels.a == 'b'"
SWITCHES = {
    "debug": "debug",
    "dry-run": "dry_run",
    "policies": "config.reads_policies",
    "history": "config.keeps_history",
    "skip-uncordon": "config.policy.skip_uncordon",
    "surge-deployments": "config.policy.pods.surge_deployments",
    "exclude-from-load-balancers": "config.policy.exclude_from_load_balancers",
    "require-capacity": "config.policy.require_capacity",
    "reserve-capacity": "config.policy.reserve_capacity",
    "avoid-waiting-nodes": "config.policy.avoid_waiting_nodes",
    "pod-events": "config.policy.pod_events",
    "honor-safe-to-evict": "config.policy.pods.honor_safe_to_evict",
    "skip-drain": "config.policy.skip_drain",
    "evict-daemonset-pods": "config.policy.pods.evict_daemonset_pods",
    "evict-statefulset-pods": "config.policy.pods.evict_statefulset_pods",
    "evict-emptydir-pods": "config.policy.pods.evict_emptydir_pods",
    "evict-unreplicated-pods": "config.policy.pods.evict_unreplicated_pods",
}
OPTIONS = {
    "listen": ("[::1]:80", "listen", Address("::1", 80)),
    "kubeconfig": ("/a/config", "kubeconfig", "/a/config"),
    "master": ("https://a.invalid", "master", "https://a.invalid"),
    "webhook-url": ("https://a.invalid/x", "webhook_url", "https://a.invalid/x"),
    "max-cordoned": ("3", "config.limits.max_cordoned", Amount("3")),
    "max-cordoned-per": ("zone=5%", "config.limits.max_cordoned_per", (("zone", Amount("5", True)),)),
    "max-unhealthy": ("2.5%", "config.limits.max_unhealthy", Amount("2.5", True)),
    "max-repaired": ("5", "config.limits.max_repaired", Amount("5")),
    "max-repaired-within": ("1h", "config.limits.max_repaired_within", timedelta(hours=1)),
    "history-for": ("1h", "config.history_for", timedelta(hours=1)),
    "max-reports": ("5", "config.max_reports", 5),
    "max-concurrent-drains": ("2", "config.limits.max_concurrent_drains", 2),
    "max-pending-pods": ("0", "config.limits.max_pending_pods", 0),
    "min-node-age": ("1m", "config.policy.min_node_age", timedelta(minutes=1)),
    "drain-delay": ("1m", "config.policy.drain_delay", timedelta(minutes=1)),
    "heal-delay": ("1m", "config.policy.heal_delay", timedelta(minutes=1)),
    "drain-window": ("Mon 01:00-02:00", "config.policy.drain_windows", (parse_window("Mon 01:00-02:00"),)),
    "urgent-condition": ("KernelDeadlock", "config.policy.urgent_conditions", ("KernelDeadlock",)),
    "heal-after-reboot": ("KernelDeadlock", "config.policy.heal_after_reboot", ("KernelDeadlock",)),
    "pod-selector": ("a=b", "config.policy.pods.pod_selector.text", "a=b"),
    "blocking-pod-selector": ("!a", "config.policy.pods.blocking_pod_selectors", (parse_selector("!a"),)),
    "max-pod-delay": ("1h", "config.policy.pods.max_pod_delay", timedelta(hours=1)),
    "prometheus-url": ("http://p", "prometheus.prometheus_url", "http://p"),
    "prometheus-token-file": ("/t", "prometheus.prometheus_token_file", "/t"),
    "prometheus-header": ("X-Scope-OrgID=a", "prometheus.prometheus_headers", (("X-Scope-OrgID", "a"),)),
    "prometheus-ca-file": ("/c", "prometheus.prometheus_ca_file", "/c"),
    "protected-namespace": ("ops", "config.policy.pods.protected_namespaces", ("ops",)),
    "max-blocking-time": ("1h", "config.policy.pods.max_blocking_time", timedelta(hours=1)),
    "quarantine-after": ("3", "config.policy.quarantine_after", 3),
    "quarantine-within": ("1h", "config.policy.quarantine_within", timedelta(hours=1)),
    "repair-namespace": ("ops", "config.repair_namespace", "ops"),
    "reserve-timeout": ("1m", "config.policy.reserve_timeout", timedelta(minutes=1)),
    "placeholder-image": ("a.invalid/pause:1", "config.placeholder_image", "a.invalid/pause:1"),
    "drain-retries": ("2", "config.policy.drain_retries", 2),
    "drained-label": ("a=b", "config.policy.drained_labels", (("a", "b"),)),
    "drained-annotation": ("a=b c=d", "config.policy.drained_annotations", (("a", "b c=d"),)),
    "namespace": ("ops", "election.namespace", "ops"),
    "max-grace-period": ("1m", "config.policy.pods.max_grace_period", timedelta(minutes=1)),
    "eviction-headroom": ("0", "config.policy.pods.eviction_headroom", timedelta(0)),
    "drain-buffer": ("1.5h", "config.policy.drain_buffer", timedelta(minutes=90)),
    "node-label": ("a=b", "config.node_filter", RequiredLabels((("a", "b"),))),
    "node-label-expr": (EXPRESSION, "config.node_filter", parse_expression(EXPRESSION)),
    "protected-pod-annotation": ("a=b=c", "config.policy.pods.protected_pod_annotations", (("a", "b=c"),)),
    "leader-election-token-name": ("gpu", "election.name", "gpu"),
    "leader-election-lease-duration": ("1m", "election.lease_duration", timedelta(minutes=1)),
    "leader-election-renew-deadline": ("5s", "election.renew_deadline", timedelta(seconds=5)),
    "leader-election-retry-period": ("1s", "election.retry_period", timedelta(seconds=1)),
}


def parse(*argv, **environ):
    if "blocking-time" in str(argv) or "DRAINO_MAX_BLOCKING_TIME" in environ:  # It is refused alone.
        environ["DRAINO_BLOCKING_POD_SELECTOR"] = "job-name"
    parsed = parse_settings([*argv, "KernelDeadlock"], environ)
    assert parse_config(parsed.policy_arguments) == parsed.config
    return parsed


def variable(name):
    return "DRAINO_" + name.upper().replace("-", "_")


def test_every_flag_is_in_the_tables_above():
    assert {flag.name for flag in DRAINO.flags} == {*SWITCHES, *OPTIONS}


def test_the_defaults_are_drainos():
    assert parse() == Settings(
        config=Config(Policy((parse_condition("KernelDeadlock"),))),
        policy_arguments=("KernelDeadlock=True,0s",),
        election=Election("draino", "kube-system", *(timedelta(seconds=s) for s in (15, 10, 2))),
        prometheus=Prometheus(),
        listen=Address("", 10002),
        kubeconfig=None,
        master=None,
        dry_run=False,
        debug=False,
    )


@pytest.mark.parametrize("name", SWITCHES)
def test_a_switch_is_set_by_its_flag_or_variable(name):
    read = attrgetter(SWITCHES[name])
    assert read(parse(f"--{name}")) is True
    assert read(parse(f"--{name}=true")) is True
    assert read(parse(**{variable(name): "true"})) is True
    assert read(parse(**{variable(name): "false"})) is False
    assert read(parse(f"--no-{name}", **{variable(name): "true"})) is False


@pytest.mark.parametrize("name", OPTIONS)
def test_an_option_is_set_by_its_flag_or_variable(name):
    text, field, value = OPTIONS[name]
    read = attrgetter(field)
    assert read(parse(f"--{name}={text}", **{variable(name): "= not read ="})) == value
    assert read(parse(f"--{name}", text)) == value
    assert read(parse(**{variable(name): text})) == value


def test_flags_and_conditions_mix_in_any_order():
    parsed = parse("Ready=False,5m", "-d", "A", "--drain-buffer", "1s", "--", "B")
    assert [rule.type for rule in parsed.config.policy.triggers] == ["Ready", "A", "B", "KernelDeadlock"]
    assert parsed.debug


def test_a_repeatable_flag_takes_one_value_a_line_from_its_variable():
    from_flags = parse("--protected-pod-annotation=a", "--protected-pod-annotation=b=")
    assert from_flags.config.policy.pods.protected_pod_annotations == (("a", None), ("b", ""))
    assert parse(DRAINO_PROTECTED_POD_ANNOTATION="a\r\n\nb=\n") == from_flags


def test_a_services_variables_and_empty_ones_are_ignored():
    assert parse(DRAINO_PORT="tcp://10.0.0.1:80", DRAINO_SERVICE_HOST="a", DRAINO_DRAIN_BUFFER="") == parse()


def test_an_empty_expression_selects_every_node():
    assert parse("--node-label-expr=").config.node_filter == EVERY_NODE


def test_policy_arguments_hold_the_policy_and_nothing_about_the_process():
    parsed = parse("--master=https://a.invalid", "--dry-run", DRAINO_LEADER_ELECTION_TOKEN_NAME="gpu")
    assert parsed.policy_arguments == ("--leader-election-token-name=gpu", "KernelDeadlock=True,0s")
    assert parsed.config.owner == "gpu"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--dry-run", "at least one condition is required"),
        ("A --dry-run=false", "write --no-dry-run"),
        ("A --evict-emptydir-pods false", "write --no-evict-emptydir-pods"),
        ("A --dry-run=maybe", '--dry-run is a switch and cannot be "maybe"'),
        ("A --dry-run --no-dry-run", "--dry-run is given twice"),
        ("A --drain-bufer=1m", "did you mean --drain-buffer=DURATION?"),
        ("A -dry-run", "did you mean --dry-run?"),
        ("A --zzz", "see draino --help"),
        ("A '--drain-buffer 1m'", "a space inside one argument"),
        ("A --drain-buffer", "--drain-buffer needs a value"),
        ("A --kubeconfig --dry-run", "--kubeconfig needs a value"),
        ("A --drain-buffer -1m", '--drain-buffer: "-1m" is negative'),
        ("A --listen=10002", "write :10002"),
        ("A --listen=:65536", "not an address"),
        ("A --namespace=a.b", "not a namespace"),
        ("A --leader-election-token-name=Draino", "cannot name a Lease"),
        ("A --leader-election-lease-duration=10s", "(10s) must be longer than"),
        ("A --leader-election-renew-deadline=2.4s", "must be over 1.2 times"),
        ("A --leader-election-retry-period=0", "must be more than 0"),
        ("A --protected-pod-annotation='a: b'", "not an annotation key"),
        ("A --node-label=a=b --node-label=a=c", '--node-label: "a" is given two values'),
        ("A --node-label=a=b --node-label-expr=true", "cannot be used together"),
    ],
)
def test_bad_usage_names_the_argument_and_a_right_form(line, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        parse_settings(shlex.split(line), {})


def test_a_bad_switch_variable_is_named():
    with pytest.raises(UsageError, match='DRAINO_DRY_RUN: "yes" is not a boolean'):
        parse(DRAINO_DRY_RUN="yes")


NAMES = st.sampled_from([f"--{flag.name}" for flag in DRAINO.flags])
VALUES = st.text("-=:,a1s \n\x1b\udcff") | st.sampled_from(["true", "1m", "a=b"])


@settings(derandomize=True, database=None, max_examples=300, deadline=3000)
@given(st.lists(NAMES | VALUES | st.builds("{}={}".format, NAMES, VALUES), max_size=4))
def test_any_command_line_gives_settings_or_a_usage_error(argv):
    try:
        outcome = parse_settings([*argv, "A"], {})
    except UsageError as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert outcome.isprintable()
    else:
        assert parse_config(outcome.policy_arguments) == outcome.config


@pytest.mark.parametrize(
    ("argument", "advice"),
    [
        ("--max-blocking-time=1h", "--blocking-pod-selector"),
        ("--urgent-condition=KernelDedlock", "--urgent-condition=KernelDeadlock"),
        ("--reserve-timeout=0s", "write 1s or more"),
        ("--placeholder-image=", "is not an image"),
        ("--drained-label=a=b c", "is not a label's value"),
        ("--drained-annotation=draino/record=x", "already has a meaning"),
        ("--webhook-url=hooks.example.com/s3cr3t", "the value is not a URL"),
    ],
)
def test_a_flag_that_could_do_no_good_is_refused(argument, advice):
    with pytest.raises(UsageError, match=advice) as refusal:
        parse_settings([argument, "KernelDeadlock"], {})
    assert "s3cr3t" not in str(refusal.value)
