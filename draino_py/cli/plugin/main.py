"""The `kubectl-draino` program: its commands and their flags. Light to import."""

import re
import sys
from collections.abc import Sequence
from dataclasses import replace

from draino_py.cli.draino_flags import POLICY_FLAGS, PROCESS_FLAGS
from draino_py.cli.flags import Command, InfoRequested, Parsed, parse_or_exit, quiet_on_a_closed_pipe
from draino_py.cli.imports import without_collection
from draino_py.cli.plugin.local_time import parse_local_time
from draino_py.core.errors import UsageError
from draino_py.core.policy.assumptions import parse_assumption
from draino_py.core.policy.flags import Flag
from draino_py.core.policy.node_roll import parse_max_unavailable
from draino_py.core.policy.values import (
    one_of,
    parse_namespace,
    parse_object_name,
    parse_optional_text,
    parse_timeout,
    parse_token_name,
)
from draino_py.core.text import nearest, quoted
from draino_py.core.values.durations import parse_duration
from draino_py.core.values.labels import is_dns_subdomain
from draino_py.core.values.selectors import parse_selector

PROGRAM = "kubectl draino"
ROLL_PREFIX = "noderoll/"


def _parse_output(text: str) -> str:
    if text != "json":
        raise UsageError(f"{quoted(text)} is not a format; write -o json, or leave it out for tables")
    return text


COMMON = (
    Flag("kubeconfig", "Kubeconfig file to use.", "PATH", parse_optional_text),
    Flag("context", "Kubeconfig context to use.", "NAME", parse_optional_text),
    Flag("namespace", "The operator's `--namespace`.", "NAME", parse_namespace, "kube-system", short="n"),
    Flag("output", "`json`, in place of tables.", "FORMAT", _parse_output, short="o"),
)
INSTANCE = Flag(
    "instance",
    "The operator's `--leader-election-token-name`.",
    "NAME",
    parse_token_name,
    "draino",
    field="owner",
)
DRY_RUN = Flag("dry-run", "Look at the dry run, even if a live instance runs beside it.")
ALL_INSTANCES = Flag("all-instances", "Every instance that has run in the cluster, in any namespace.")
POLICY = Flag("policy", "Only the nodes of this DrainPolicy.", "NAME")
REASON = Flag("reason", "Why, for whoever looks next.", "TEXT", default="")
SELECTOR = Flag(
    "selector", "Every node that matches, in place of NODE.", "SELECTOR", parse_selector, short="l"
)
ROLL = Flag("roll", "The NodeRoll that is meant, if the node is in several.", "ROLL", parse_object_name)
ASSUME = Flag(
    "assume",
    "Try a failure that has not happened.",
    "NODE=Type|SELECTOR:Type",
    parse_assumption,
    repeatable=True,
)
# Accepted by `plan`, so that a Deployment's whole command line can be pasted.
_UNUSED = tuple(flag for flag in PROCESS_FLAGS if flag.name not in {each.name for each in COMMON})


def _command(name: str, operands: str, summary: str, *flags: Flag) -> tuple[str, Command]:
    common = (each for each in COMMON if each.name not in {flag.name for flag in flags})
    return name, Command(
        f"{PROGRAM} {name}",
        summary,
        (*flags, *common),
        operands,
        pflag=True,
        borrowed=(*POLICY_FLAGS, *_UNUSED),
    )


COMMANDS = dict(
    [
        _command(
            "status",
            "",
            "Who leads, how much of each limit is used, and what each node waits for.",
            Flag("watch", "Keep showing it.", short="w"),
            DRY_RUN,
            INSTANCE,
        ),
        _command(
            "explain",
            "NODE|pod/NAME",
            "What holds a node and what becomes of its pods, or when one pod will be moved.",
            Flag(
                "namespace",
                "For a pod, its namespace; `default` if left out. For a node, the operator's.",
                "NAME",
                parse_namespace,
                short="n",
            ),
            Flag(
                "operator-namespace",
                "For a pod, the operator's `--namespace`, if it cannot be found.",
                "NAME",
                parse_namespace,
            ),
            DRY_RUN,
            INSTANCE,
        ),
        _command(
            "plan",
            "CONDITION...",
            "What draino would do now with these flags or policies. It writes nothing.",
            Flag(
                "filename",
                "What to try, such as the output of `helm template`: a file, a folder, or `-`.",
                "PATH",
                repeatable=True,
                short="f",
            ),
            ASSUME,
            *POLICY_FLAGS,
            *_UNUSED,
        ),
        _command(
            "pause",
            "[noderoll/ROLL]",
            "Stop all cordons and drains, or one roll.",
            REASON,
            POLICY,
            INSTANCE,
            ALL_INSTANCES,
        ),
        _command(
            "resume",
            "[noderoll/ROLL]",
            "End the pause, or close the repair breaker.",
            Flag("repairs", "Close the breakers of `--max-repaired`, and leave any pause as it is."),
            POLICY,
            INSTANCE,
            ALL_INSTANCES,
        ),
        _command(
            "hold", "NODE", "Keep one node as it is: no cordon, drain, repair or uncordon.", REASON, INSTANCE
        ),
        _command("release", "NODE", "End the hold on a node.", INSTANCE),
        _command(
            "retry",
            "NODE|noderoll/ROLL",
            "Go on after a failed drain, a quarantine or a roll's stop, or undo a cancel.",
            ROLL,
            INSTANCE,
        ),
        _command(
            "drain",
            "NODE|-l SELECTOR",
            "Drain a node now or at a given time, or roll all that match -l, under all the guards.",
            SELECTOR,
            Flag(
                "at",
                "Book the drain to start then: RFC 3339, or `2027-01-05 14:00` in your time zone.",
                "TIME",
                parse_local_time,
            ),
            Flag(
                "for",
                "With `--at`, alert if the node is still out after this long. It never returns by itself.",
                "DURATION",
                parse_timeout,
            ),
            Flag(
                "max-unavailable",
                "Most of the roll's nodes that are out at once; 1 if left out.",
                "N|P%",
                lambda text: str(parse_max_unavailable(text)),
            ),
            Flag(
                "until",
                "When a node returns: once it is `cancelled` (if left out), has `rebooted`, is `repaired` "
                "by its policy's first step, or is `replaced` by a new node.",
                "WHEN",
                one_of("cancelled", "rebooted", "repaired", "replaced"),
            ),
            REASON,
            Flag("dry-run", "Print the order, and change nothing.", field="only_prints"),
            Flag("wait", "Show its progress until it ends."),
            Flag(
                "timeout",
                "With `--wait`, exit 1 after this long, or never if it is 0. The work goes on.",
                "DURATION",
                parse_duration,
            ),
            Flag(
                "require-empty",
                "With `--wait`, exit 1 if the drain leaves a workload pod on the node.",
                default="true",
            ),
            INSTANCE,
        ),
        _command(
            "cancel",
            "NODE|-l SELECTOR",
            "End a drain that was queued or booked by hand, or else take the node out of its roll.",
            SELECTOR,
            ROLL,
            Flag("booking", "The booking is meant, if the node is in a roll too."),
            INSTANCE,
        ),
        _command(
            "history",
            "[NODE]",
            "Past incidents, and the nodes and faults that recur.",
            Flag("since", "Only those of this last span, such as `168h`.", "DURATION", parse_duration),
        ),
        _command(
            "report",
            "ROLL",
            "What a NodeRoll did with each node, with those that are not done first.",
            Flag(
                "output", "`json` or `csv`, in place of a table.", "FORMAT", one_of("json", "csv"), short="o"
            ),
            Flag("revision", "An earlier revision, in place of the present one.", "TEXT"),
        ),
        _command(
            "uninstall",
            "",
            "Show what draino has left on the cluster, and with --yes remove it.",
            Flag("yes", "Stop new work, wait for running steps, and remove every mark."),
            INSTANCE,
        ),
        _command(
            "doctor", "", "Look for what would keep drains from working. Exits 1 on any problem.", INSTANCE
        ),
    ]
)


def overview() -> str:
    rows = [f"  {f'{name} {command.operands}':26}{command.summary}" for name, command in COMMANDS.items()]
    return "\n".join(
        [f"usage: {PROGRAM} COMMAND [flags]", "", *rows, "", f"See also: {PROGRAM} COMMAND --help"]
    )


def parse(argv: Sequence[str]) -> tuple[str, Parsed]:
    """As with kubectl, flags may come before the command."""
    takes_value = {
        spelling for flag in (*COMMON, INSTANCE) for spelling in (f"--{flag.name}", f"-{flag.short}")
    }
    at = next(
        (at for at, word in enumerate(argv) if word[:1] != "-" and not (at and argv[at - 1] in takes_value)),
        None,
    )
    if at is None or argv[at] == "help":
        if "--version" in argv:
            Command(PROGRAM, "", ()).parse(["--version"], {})
        raise InfoRequested(overview())
    name = argv[at]
    if name not in COMMANDS:
        close = nearest(name, COMMANDS)
        advice = f"did you mean {close}?" if close else f"see {PROGRAM} --help"
        raise UsageError(f"unknown command {quoted(name)}; {advice}")
    parsed = COMMANDS[name].parse([*argv[:at], *argv[at + 1 :]], {})
    if name == "explain":
        return _explain(parsed)
    if name == "drain":
        _check_drain(parsed)
    if parsed.values.get("booking") and (parsed.values["selector"] or parsed.values["roll"]):
        raise UsageError("--booking ends one node's booking and nothing else; drop -l and --roll")
    if parsed.values.get("selector"):
        if parsed.operands:
            raise UsageError(f"{name} takes a node's name or -l SELECTOR, not both; drop one")
        return name, parsed
    if parsed.values.get("policy") is not None and parsed.values["all_instances"]:
        raise UsageError("--policy stops that pool under every instance; drop --all-instances")
    if parsed.values.get("repairs") and parsed.values["policy"] is not None:
        raise UsageError("--repairs closes the breakers of every policy; drop --policy")
    names_a_roll = re.match("noderolls?[./]", "".join(parsed.operands[:1]))
    if name in ("pause", "resume") and parsed.operands:
        if not names_a_roll:
            raise UsageError(f"{name} takes only noderoll/ROLL; for one node, use hold and release")
        if (
            parsed.values["policy"] is not None
            or parsed.values["all_instances"]
            or parsed.values.get("repairs")
        ):
            raise UsageError(f"{name} noderoll/ROLL is for that roll alone; drop the other scope")
    if name == "report" or (name in ("retry", "pause", "resume") and names_a_roll):
        rolls = [operand.rpartition("/")[2] for operand in parsed.operands]
        if len(rolls) != 1 or not is_dns_subdomain(rolls[0]):
            raise UsageError(f"{name} takes one roll's name; see `kubectl get noderolls`")
        return name, replace(parsed, operands=(rolls[0] if name == "report" else ROLL_PREFIX + rolls[0],))
    if "NODE" not in COMMANDS[name].operands or (COMMANDS[name].operands == "[NODE]" and not parsed.operands):
        return name, parsed
    return name, _with_one_node(name, parsed)


def _explain(parsed: Parsed) -> tuple[str, Parsed]:
    """As with kubectl, `-n` is a pod's namespace. A node has none, so there it is the operator's."""
    values = parsed.values
    if not (pod := re.fullmatch(r"(?:pods?|po)[/ ](.*)", " ".join(parsed.operands))):
        namespace = values["operator_namespace"] or values["namespace"] or "kube-system"
        return "explain", _with_one_node(
            "explain", replace(parsed, values={**values, "namespace": namespace})
        )
    if not is_dns_subdomain(pod[1]):
        raise UsageError(f"explain takes one pod's name; write {PROGRAM} explain pod/NAME -n NAMESPACE")
    own = {"namespace": values["operator_namespace"] or "kube-system"}
    own["pod_namespace"] = values["namespace"] or "default"
    return "explain_pod", replace(parsed, values={**values, **own}, operands=(pod[1],))


def _with_one_node(name: str, parsed: Parsed) -> Parsed:
    nodes = tuple(re.sub(r"^(nodes?|no)/", "", operand) for operand in parsed.operands)
    if len(nodes) != 1 or not is_dns_subdomain(nodes[0]):
        many = ", or -l SELECTOR for many" if "selector" in parsed.values else ""
        raise UsageError(f"{name} takes one node's name; write {PROGRAM} {name} NODE{many}")
    return replace(parsed, operands=nodes)


def _check_drain(parsed: Parsed) -> None:
    values = parsed.values
    requires_empty = values["require_empty"] and any(flag.key == "require_empty" for flag in parsed.given)
    if requires_empty and not values["wait"]:
        raise UsageError("--require-empty judges the end of the drain; add --wait")
    if requires_empty and (values["selector"] or values["until"] not in (None, "cancelled")):
        raise UsageError("--require-empty is for one node that stays out; drop it, or drop -l and --until")
    if values["timeout"] is not None and not values["wait"]:
        raise UsageError("--timeout limits how long the command waits; add --wait")
    if values["for"] and not values["at"]:
        raise UsageError("--for is the length of a booking; add --at")
    if values["at"] and (
        values["selector"] or values["only_prints"] or values["until"] not in (None, "cancelled")
    ):
        raise UsageError(
            "--at books one node, which stays out until cancel, so it takes no -l, --until or --dry-run"
        )
    if values["max_unavailable"] and not values["selector"]:
        raise UsageError("--max-unavailable is for many nodes; add -l SELECTOR")


def main() -> None:
    name, parsed = parse_or_exit(PROGRAM, lambda: parse(sys.argv[1:]))

    with without_collection():
        from draino_py.cli.plugin.dispatch import run  # Slow to import.

    try:
        with quiet_on_a_closed_pipe():
            code = parse_or_exit(PROGRAM, lambda: run(name, parsed))
    except KeyboardInterrupt:
        code = 130
    sys.exit(code)
