"""The `kubectl-draino` program: its commands and their flags. Light to import."""

import os
import re
import sys
from collections.abc import Sequence
from dataclasses import replace

from draino_py.cli.draino_flags import POLICY_FLAGS, PROCESS_FLAGS
from draino_py.cli.flags import Command, InfoRequested, Parsed, parse_or_exit
from draino_py.core.errors import UsageError
from draino_py.core.lifecycle.forecast import parse_assumption
from draino_py.core.policy.flags import Flag
from draino_py.core.policy.values import parse_namespace, parse_optional_text, parse_token_name
from draino_py.core.text import nearest, quoted
from draino_py.core.values.durations import parse_duration
from draino_py.core.values.labels import is_dns_subdomain

PROGRAM = "kubectl draino"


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
    return name, Command(f"{PROGRAM} {name}", summary, (*flags, *COMMON), operands, pflag=True)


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
            "NODE",
            "Whether a node matches, what holds it, and what becomes of each pod.",
            DRY_RUN,
            INSTANCE,
        ),
        _command(
            "plan",
            "CONDITION...",
            "What draino would do now with these flags or policies. It writes nothing.",
            Flag(
                "filename",
                "DrainPolicies to try: a file, a folder, or `-`.",
                "PATH",
                repeatable=True,
                short="f",
            ),
            ASSUME,
            *POLICY_FLAGS,
            *_UNUSED,
        ),
        _command("pause", "", "Stop all cordons and drains.", REASON, POLICY, INSTANCE, ALL_INSTANCES),
        _command("resume", "", "End the pause.", POLICY, INSTANCE, ALL_INSTANCES),
        _command(
            "hold", "NODE", "Stop the cordon and the drain of one node. Healing goes on.", REASON, INSTANCE
        ),
        _command("release", "NODE", "End the hold on a node.", INSTANCE),
        _command("retry", "NODE", "Try a failed drain once more, or end a quarantine.", INSTANCE),
        _command(
            "drain",
            "NODE",
            "Queue a node by hand, under all the guards.",
            REASON,
            Flag("wait", "Show its progress until it ends."),
            Flag("require-empty", "With `--wait`, exit 1 if the drain leaves a workload pod on the node."),
            INSTANCE,
        ),
        _command(
            "cancel", "NODE", "Take back a drain that was queued by hand, and uncordon the node.", INSTANCE
        ),
        _command(
            "history",
            "[NODE]",
            "Past incidents, and the nodes and faults that recur.",
            Flag("since", "Only those of this last span, such as `168h`.", "DURATION", parse_duration),
        ),
        _command(
            "doctor", "", "Look for what would keep drains from working. Exits 1 on any problem.", INSTANCE
        ),
    ]
)


def overview() -> str:
    rows = [f"  {f'{name} {command.operands}':22}{command.summary}" for name, command in COMMANDS.items()]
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
    if parsed.values.get("require_empty") and not parsed.values["wait"]:
        raise UsageError("--require-empty judges the end of the drain; add --wait")
    if parsed.values.get("policy") is not None and parsed.values["all_instances"]:
        raise UsageError("--policy stops that pool under every instance; drop --all-instances")
    if "NODE" not in COMMANDS[name].operands or (COMMANDS[name].operands == "[NODE]" and not parsed.operands):
        return name, parsed
    nodes = tuple(re.sub(r"^(nodes?|no)/", "", operand) for operand in parsed.operands)
    if len(nodes) != 1 or not is_dns_subdomain(nodes[0]):
        raise UsageError(f"{name} takes one node's name; write {PROGRAM} {name} NODE")
    return name, replace(parsed, operands=nodes)


def main() -> None:
    name, parsed = parse_or_exit(PROGRAM, lambda: parse(sys.argv[1:]))

    from draino_py.cli.plugin.dispatch import run  # Slow to import.

    try:
        code = parse_or_exit(PROGRAM, lambda: run(name, parsed))
        sys.stdout.flush()
    except KeyboardInterrupt:
        code = 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or the exit's own flush complains.
        code = 141
    sys.exit(code)
