"""The rules that keep a quorum of control-plane and etcd nodes."""

from collections.abc import Iterable, Mapping, Sequence

from draino_py.core.drain.system_pods import ETCD
from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.fleet import Fleet
from draino_py.core.lifecycle.waits import DELETE, Reason, Wait, unchecked
from draino_py.core.lifecycle.writes import Action
from draino_py.core.objects.attempts import Ending, Kind
from draino_py.core.objects.node import Node
from draino_py.core.objects.record import Record
from draino_py.core.text import some
from draino_py.core.values.keys import ETCD_LABEL, QUORUM_ANNOTATION, QUORUM_LABELS

FORGET_SIZE = f"kubectl annotate nodes --all {QUORUM_ANNOTATION}-"
QUORUM = Reason("quorum", "Another control-plane or etcd node is down or being worked on", DELETE)
MEMBER_UNSOUND = Reason(
    "quorum-member-unsound",
    "Another member is ready, but its etcd or its API server is not",
    "kubectl -n kube-system get pods",
)
MEMBER_MISSING = Reason(
    "quorum-member-missing", "A control-plane or etcd node was deleted, and none has replaced it", FORGET_SIZE
)


def needs_it(case: Case, fleet: Fleet) -> Wait | None:
    """Every member counts, also one that another instance looks after, or none."""
    if not case.node.is_quorum_member:
        return None
    members = fleet.quorum_members()
    others = [each for each in members if each.name != case.node.name]
    if busy := [each.name for each in others if _is_being_worked_on(each, case, fleet)]:
        return Wait(
            QUORUM, f"control-plane and etcd nodes go one at a time, and {some(busy)} is not back yet"
        )
    # Repairing a member that is down can only help.
    if not case.node.is_down and (down := [each.name for each in others if each.is_down]):
        detail = (
            f"it is a control-plane or etcd node, and the quorum needs it while {some(down)} is not ready"
        )
        return Wait(QUORUM, detail)
    present, size = size_of(members), noted_size(members)
    if not case.node.is_down and present < size:
        detail = f"there were {size} control-plane and etcd nodes, and there are {present} now"
        return Wait(MEMBER_MISSING, f"{detail}; add the missing one, or accept that with `{FORGET_SIZE}`")
    return None if case.node.is_down or not others else _why_unsound(case.node, others, fleet)


def _why_unsound(node: Node, others: list[Node], fleet: Fleet) -> Wait | None:
    """A member is Ready before its etcd has joined, and stays Ready when its etcd has died."""
    own, *theirs = (fleet.control_plane_pods(each) for each in (node, *others))
    for each in (own, *theirs):
        if not isinstance(each, Mapping):
            return unchecked(each or "", "the quorum", "the control plane's static pods are being looked at")
    assert isinstance(own, Mapping)
    if own.get(ETCD) is False:  # Repairing it can only help.
        return None
    for other, pods in zip(others, theirs, strict=True):
        assert isinstance(pods, Mapping)
        expected = dict.fromkeys(own, False) if _roles(other) == _roles(node) else {}
        if unready := sorted(name for name, is_ready in {**expected, **pods}.items() if not is_ready):
            return Wait(
                MEMBER_UNSOUND, f"the quorum needs it while {other.name} has no ready {some(unready)}"
            )
    return None


def without_etcd(members: Sequence[Node], fleet: Fleet) -> list[Node]:
    """As far as is known: their pods are watched only while a member waits to go."""
    seen = [(each, fleet.state.control_plane_pods(each.name)) for each in members]
    known = [(each, pods) for each, pods in seen if isinstance(pods, Mapping)]
    with_etcd = [_roles(each) for each, pods in known if ETCD in pods]
    return [each for each, pods in known if _roles(each) in with_etcd and not pods.get(ETCD)]


def _roles(node: Node) -> set[str]:
    """`master` is the old name of `control-plane`."""
    return {each.replace("/master", "/control-plane") for each in QUORUM_LABELS if each in node.labels}


def size_of(members: Sequence[Node]) -> int:
    """Where etcd has nodes of its own, only those count."""
    return sum(ETCD_LABEL in each.labels for each in members) or len(members)


def noted_size(members: Iterable[Node]) -> int:
    """How many members there were when one was taken out. 0 if no member says."""
    texts = (each.annotations.get(QUORUM_ANNOTATION, "") for each in members)
    return max((int(each) for each in texts if each.isdecimal() and len(each) < 5), default=0)


def witnesses(node: Node, fleet: Fleet) -> list[Node]:
    """The other members that this instance looks after. They remember the size if the node is deleted."""
    return [
        each for each in fleet.quorum_members() if each.name in fleet.index.selected and each.uid != node.uid
    ]


def size_not_noted(case: Case, fleet: Fleet) -> Wait | None:
    if not (case.node.is_quorum_member and (others := witnesses(case.node, fleet))) or noted_size(others):
        return None
    refusal = next(filter(None, (fleet.refusal(each, Action.NOTE) for each in others)), None)
    return unchecked(refusal.detail if refusal else "", "the quorum", "the quorum's size is being noted")


def stepless_and_size_not_noted(case: Case, fleet: Fleet) -> Wait | None:
    """With no step of ours to come, someone may delete the node as soon as it is drained."""
    return size_not_noted(case, fleet) if case.turn and not case.step else None


def _is_being_worked_on(other: Node, case: Case, fleet: Fleet) -> bool:
    record, own = other.own_record, case.record
    record = None if record and record.next_turn else record  # `prepare` disturbs nothing.
    if other.name in fleet.going_down or (record and (record.running or record.handed_over_at)):
        return True
    if own is None or own.is_in_service:  # A roll cordons no member that it would then have to keep waiting.
        return record is not None or other.name in fleet.turns or other in fleet.whole.taken_out
    return _is_unproven(record) and not (_is_unproven(own.without_running()) or case.node.is_down)


def _is_unproven(record: Record | None) -> bool:
    """Whether it has had a step, and has yet to show that it is sound. It may be Ready with a broken etcd."""
    if record and record.owes_system_pods:
        return True
    if not (record and any(each.kind is Kind.STEP for each in record.attempts)):
        return False
    last = record.attempts[-1]
    is_checked = last.kind is Kind.CHECK or (last.kind is Kind.STEP and not record.check)
    return not (is_checked and last.result is Ending.SUCCEEDED)
