"""The annotations that nodes without a record keep for us: their faults, notices, and the quorum's size."""

from collections.abc import Iterator, Mapping

from draino_py.core.lifecycle.case import Case
from draino_py.core.lifecycle.cluster_state import UNINSTALLING
from draino_py.core.lifecycle.fleet import Fleet
from draino_py.core.lifecycle.gates import quorum
from draino_py.core.lifecycle.observations import faults_note
from draino_py.core.lifecycle.writes import Action, Write
from draino_py.core.objects.node import Node
from draino_py.core.values.keys import FAULTS_ANNOTATION, NOTICED_ANNOTATION, QUORUM_ANNOTATION


def due(fleet: Fleet, cases: Mapping[str, Case]) -> Iterator[Write]:
    if not (fleet.state.pause and fleet.state.pause.reason == UNINSTALLING):
        yield from _quorum_size(fleet, cases)
        yield from _faults(fleet, cases)
        yield from _stale_notices(cases)


def _note(node: Node, key: str, value: str | None) -> Write:
    return Write(Action.NOTE, node, None, annotations={key: value})


def _stale_notices(cases: Mapping[str, Case]) -> Iterator[Write]:
    for node in (case.node for case in cases.values() if NOTICED_ANNOTATION in case.node.annotations):
        if not (node.booking and node.booking.noticed_at):
            yield _note(node, NOTICED_ANNOTATION, None)


def _quorum_size(fleet: Fleet, cases: Mapping[str, Case]) -> Iterator[Write]:
    """Noted while a member is down or out, as it may then be deleted. A plain install notes nothing."""
    members = fleet.quorum_members()
    size, present = quorum.noted_size(members), quorum.size_of(members)
    absent = [each for each in members if each.is_down or (each.own_record and each.unschedulable)]
    absent += [each for each in quorum.without_etcd(members, fleet) if each not in absent]
    works = fleet.has_rolls or any(each.repair_steps or each.hands_over for each in fleet.config.policies)
    for member in absent:
        others, case = quorum.witnesses(member, fleet), cases.get(member.name)
        if (works or (case and case.may_go_down)) and not quorum.noted_size(others):
            # An even number has a member that is being replaced, and is no safer than one fewer.
            yield from (
                _note(each, QUORUM_ANNOTATION, str(size or (present if present % 2 else present - 1)))
                for each in others
            )
    if size and present >= size and not (absent or any(each in fleet.whole.taken_out for each in members)):
        noted = (each for each in members if QUORUM_ANNOTATION in each.annotations)
        yield from (
            _note(each, QUORUM_ANNOTATION, None) for each in noted if each.name in fleet.index.selected
        )


def _faults(fleet: Fleet, cases: Mapping[str, Case]) -> Iterator[Write]:
    index = fleet.index
    waiting = {name for name, case in cases.items() if case.diagnosis.fires_at and not case.node.record}
    for name in sorted((waiting | index.with_noted_faults) & index.selected.keys()):
        if not fleet.may_write:
            return
        node, policy = index.nodes[name], index.selected[name]
        note = faults_note(node, policy, fleet.config.owner)
        if note != node.annotations.get(FAULTS_ANNOTATION) and not (node.record or policy.problem):
            yield _note(node, FAULTS_ANNOTATION, note)
