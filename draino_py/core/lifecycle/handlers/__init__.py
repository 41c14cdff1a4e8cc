"""One handler for each stage. It reads the case and the fleet, changes nothing, and returns a Decision."""

from collections.abc import Callable, Mapping

from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.fleet import Fleet
from draino_py.core.lifecycle.handlers import booked, cordon, drain, repair, turn
from draino_py.core.lifecycle.plan import Decision
from draino_py.core.lifecycle.stages import Stage

Handler = Callable[[Case, Fleet], Decision]

# In the order in which they are asked: an earlier node gets a slot or a start before a later one.
HANDLERS: tuple[Mapping[Stage, Handler], ...] = (
    {
        Stage.FOUND: cordon.found,
        Stage.DRAINING: drain.draining,
        Stage.REPAIRING: repair.at_work,
        Stage.PATCHING: repair.at_work,
        Stage.VERIFYING: repair.at_work,
        Stage.RECOVERING: repair.recovering,
        Stage.QUARANTINED: repair.quarantined,
    },
    {Stage.SCHEDULED: turn.scheduled, Stage.SKIPPED: turn.after_the_drain},
    {Stage.DRAINED: turn.after_the_drain, Stage.FAILED: turn.after_the_drain},
    {
        Stage.HELD: cordon.held,
        Stage.UNCORDONED: cordon.uncordoned,
        Stage.SUSPECT: booked.with_notice(cordon.in_service),
        Stage.BOOKED: booked.with_notice(booked.booked),
        Stage.HEALTHY: cordon.in_service,
        Stage.SETTLING: turn.settling,
        Stage.SOAKING: booked.with_notice(turn.soaking),
    },
    {Stage.PREPARING: turn.preparing},
)
