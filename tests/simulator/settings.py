"""The simulated fleet, and the settings that a story draws."""

from dataclasses import replace
from datetime import timedelta

from draino_py.core.policy.amounts import parse_amount, parse_repair_limit
from draino_py.core.policy.repair import RepairStep, Template, Verify
from draino_py.core.policy.settings import Config, Limits, PodPolicy, Policy
from draino_py.core.policy.triggers import Trigger
from draino_py.core.policy.windows import parse_window
from draino_py.core.values.selectors import parse_selector

MEMBER = {"node-role.kubernetes.io/control-plane": ""}
LABELS = {
    "a": {"zone": "x", "pool": "p"},
    "b": {"zone": "x", "pool": "p", **MEMBER},
    "c": {"pool": "p", **MEMBER},
    "d": {"zone": "y"},
    "e": {"zone": "y", "pool": "p"},
}
NAMES = tuple(LABELS)
TYPES = ("KernelDeadlock", "ReadonlyFilesystem")
ASKS = "RebootRequired"
TIMEOUT = timedelta(seconds=100)
STEPS = (
    RepairStep("restart", "restart", "Node", timeout=TIMEOUT),
    RepairStep("reboot", "reboot", "Node", reboots=True, timeout=TIMEOUT),
    RepairStep("remediate", template=Template("example.com/v1", "FixTemplate", "ns", "fix"), timeout=TIMEOUT),
    RepairStep("again", template=Template("example.com/v1", "FixTemplate", "ns", "again"), timeout=TIMEOUT),
    RepairStep("power-off", "power-off", fences=True, timeout=TIMEOUT),
)


def draw_config(dice):
    def seconds(*choices):
        return timedelta(seconds=dice.choice(choices))

    def sometimes(value, otherwise=None, one_in=4):
        return value if dice.randrange(one_in) == 0 else otherwise

    triggers = (Trigger(TYPES[0], "True", seconds(0)), Trigger(TYPES[1], "True", seconds(0, 30)))
    down = tuple(Trigger("Ready", status, seconds(0, 30)) for status in ("Unknown", "False"))
    policy = Policy(
        triggers + sometimes((), down),
        PodPolicy(max_pod_delay=seconds(0, 60, 600)),
        drain_buffer=seconds(0, 0, 5, 60),
        skip_drain=sometimes(True, False, one_in=15),
        min_node_age=seconds(0, 0, 0, 20),
        drain_delay=seconds(0, 0, 0, 20),
        heal_delay=seconds(0, 0, 40),
        heal_after_reboot=sometimes(TYPES[1:], ()),
        skip_uncordon=sometimes(True, False, one_in=8),
        drain_windows=sometimes((parse_window("00:00-00:03"),), ()),
        urgent_conditions=sometimes(TYPES[1:], ()),
        exclude_from_load_balancers=sometimes(True, False),
        avoid_waiting_nodes=sometimes(True, False),
        drained_labels=sometimes((("reboot", "now"),), ()),
        quarantine_after=sometimes(3),
    )
    limits = Limits(
        parse_amount(dice.choice(["100%", "100%", "2", "20%"])),
        sometimes((("zone", parse_amount("1")),), ()),
        sometimes(parse_amount("2")),
        sometimes(1),
        sometimes(0),
        parse_repair_limit(dice.choice(["2", "100"])),
    )
    pool = replace(
        policy,
        name="p",
        selector=parse_selector("pool=p"),
        repair_steps=tuple(step for step in STEPS if dice.random() < 0.55),
        verify=sometimes(None, Verify("verify", TIMEOUT), one_in=3),
    )
    return Config(policy, limits, pools=sometimes((), (pool,), one_in=6))


def for_rolls(config):
    """Without the settings that keep a roll from getting far."""

    def eased(policy):
        return replace(policy, skip_drain=False, skip_uncordon=False, drain_windows=())

    return replace(config, policy=eased(config.policy), pools=tuple(map(eased, config.pools)))


def with_a_chosen_buffer(config):
    """So that it applies to rolls too."""
    policy, *pools = (
        replace(each, chosen=frozenset(["drain_buffer"])) for each in (config.policy, *config.pools)
    )
    return replace(config, policy=policy, pools=tuple(pools))
