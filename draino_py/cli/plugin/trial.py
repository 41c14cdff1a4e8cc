"""What `kubectl draino plan` tries: the settings, policies and rolls of its command line and its files."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

from draino_py.cli.draino_flags import DRAINO, POLICY_FLAGS, build_config
from draino_py.cli.flags import Parsed
from draino_py.cli.plugin.policy_files import CronJob, read_files
from draino_py.cli.plugin.session import Failure, Session
from draino_py.cluster.installations import Installation
from draino_py.cluster.repairs import why_unfit
from draino_py.core.errors import UsageError
from draino_py.core.objects.node_roll import NodeRoll
from draino_py.core.policy.drain_policy import DrainPolicy, reported_problems, with_policies, with_problems
from draino_py.core.policy.settings import Config
from draino_py.core.text import some


@dataclass(frozen=True, slots=True)
class Trial:
    # Without the files' policies, and with them.
    before: Config
    config: Config
    rolls: list[NodeRoll] = field(default_factory=list)
    # By name, the CronJobs in the files, each with its problem if it has one.
    cron_jobs: dict[str, str] = field(default_factory=dict)
    # The command line of the operator in the files.
    operator: Parsed | None = None
    source: str = ""


async def trial_of(session: Session) -> Trial:
    parsed, files = session.parsed, session.parsed.values["filename"]
    instance = None if parsed.operands else await session.find_instance()
    running = DRAINO.parse(instance.arguments, {}) if instance else None
    base = _config(parsed, running, may_lack_conditions=bool(files))
    read = [each for name in files for each in read_files(name, base.policy)]
    operator = _operator([each for each in read if isinstance(each, Installation)], session.owner)
    flags = _config(parsed, operator, may_lack_conditions=True) if operator else base
    source = "the operator in the files" if operator else "the running operator" if running else ""
    if not files:
        config = await session.with_policies(flags)
        return Trial(config, config, source=source)
    tried, stored = [each for each in read if isinstance(each, DrainPolicy)], {}
    with suppress(Failure):  # A first policy is tried before its CRD is there.
        stored = {e.name: e for e in (await session.policies() if tried or flags.reads_policies else ())}
    before = with_policies(flags, stored.values() if flags.reads_policies else ())
    for each in tried:  # As `kubectl apply` would, it keeps a pause.
        stored[each.name] = replace(stored.get(each.name, each), spec=each.spec, status={})
    after = with_policies(replace(flags, reads_policies=True), stored.values()) if tried else before
    cron_jobs = {
        each.name: why_unfit(flags.repair_namespace, each.name, each.spec)
        for each in read
        if isinstance(each, CronJob) and each.namespace in ("", flags.repair_namespace)
    }
    rolls = [each for each in read if isinstance(each, NodeRoll)]
    after = with_problems(after, reported_problems(stored.values()))
    return Trial(before, after, rolls, cron_jobs, operator, "" if parsed.operands else source)


def _operator(found: list[Installation], owner: str) -> Parsed | None:
    lines = [DRAINO.parse(each.arguments, dict(each.environment)) for each in found]
    if len(own := [each for each in lines if len(lines) == 1 or each.values["owner"] == owner]) != bool(
        lines
    ):
        names = some([each.name for each in found])
        raise UsageError(f"the files have several operators ({names}); choose one with --instance")
    return next(iter(own), None)


def _config(parsed: Parsed, base: Parsed | None, *, may_lack_conditions: bool) -> Config:
    """With conditions, the command line is whole. Without, its flags change those of the operator."""
    if base and not parsed.operands:
        own = {flag: texts for flag, texts in parsed.given.items() if flag in POLICY_FLAGS}
        values = {**base.values, **{flag.key: parsed.values[flag.key] for flag in own}}
        return build_config(Parsed(values, {**base.given, **own}, base.operands))
    if may_lack_conditions:
        parsed = replace(parsed, values={**parsed.values, "reads_policies": True})
    return build_config(parsed)
