"""The labels and annotations that a node carries while it is out. They follow from its record."""

from collections.abc import Mapping

from draino_py.core.lifecycle.case import Case
from draino_py.core.objects.record import Phase, Record, Stamp, StampKind
from draino_py.core.policy.settings import Policy
from draino_py.core.values.keys import KEEP_ANNOTATIONS, LOAD_BALANCER_LABEL, REPAIR_LABEL

Marks = Mapping[tuple[StampKind, str], str]

# Keeps load balancers off the node.
UNBALANCED: Marks = {(StampKind.LABEL, LOAD_BALANCER_LABEL): "true"}
# Keeps autoscalers from deleting the empty node.
KEPT: Marks = {(StampKind.ANNOTATION, key): "true" for key in KEEP_ANNOTATIONS}
# Keeps the Jobs that must run elsewhere off the node.
IN_REPAIR: Marks = {(StampKind.LABEL, REPAIR_LABEL): "true"}


def hand_over_marks(policy: Policy) -> Marks:
    labels = {(StampKind.LABEL, key): value for key, value in policy.drained_labels}
    return labels | {(StampKind.ANNOTATION, key): value for key, value in policy.drained_annotations}


def marked(record: Record, case: Case, more: Marks | None = None) -> Record:
    """The record with every mark that it should have now. `more` are set once, and then last."""
    node, earlier = case.node, {(each.kind, each.key): each for each in record.stamps}
    wanted = {**_derived(record, case, earlier), **_lasting(record, case, earlier), **(more or {})}
    stamps = []
    if record.phase is Phase.SETTLING:  # It is still empty, and would have failed its turn if it vanished.
        wanted = dict(KEPT) if earlier.keys() & KEPT.keys() else {}
    elif record.phase is Phase.SOAKING:
        wanted = dict(KEPT)
    elif record.is_in_service or not (node.unschedulable or record.cordoned_by):
        wanted = {}
    for (kind, key), value in wanted.items():
        present = (node.labels if kind is StampKind.LABEL else node.annotations).get(key)
        if (stamp := earlier.get((kind, key))) and stamp.value in (value, present):
            stamps.append(Stamp(kind, key, value, stamp.previous))
        # A value that the node had before is not ours to set or to remove.
        elif present != value and not (key == LOAD_BALANCER_LABEL and present is not None):
            stamps.append(Stamp(kind, key, value, present))
    return record if set(stamps) == set(record.stamps) else record.replace(stamps=tuple(stamps))


def _derived(record: Record, case: Case, earlier: Mapping[tuple[StampKind, str], Stamp]) -> Marks:
    """After a plain drain, removing the node is the autoscaler's job."""
    is_to_be_replaced = case.turn and case.causes and not case.turn.spec.until.returns
    is_on_its_way_back = (record.attempts and not is_to_be_replaced) or (
        not case.causes and not record.handed_over_at and earlier.keys() & KEPT.keys()
    )
    returns = any(each.returns for each in case.causes) or (is_on_its_way_back and not record.quarantine)
    return {**(KEPT if returns else {}), **(IN_REPAIR if record.last_step else {})}


def _lasting(record: Record, case: Case, earlier: Mapping[tuple[StampKind, str], Stamp]) -> Marks:
    """Those of the cordon and of the hand-over, which do not follow later edits of the policy."""
    derived = {*KEPT, *IN_REPAIR} - hand_over_marks(case.policy).keys() if earlier else set()
    return {
        mark: stamp.value
        for mark, stamp in earlier.items()
        if mark in UNBALANCED or (record.handed_over_at and mark not in derived)
    }
