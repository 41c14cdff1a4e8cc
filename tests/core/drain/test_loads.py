"""Which budgets a node's drain uses."""

import pytest

from draino_py.core.drain.loads import load_of
from draino_py.core.objects.pod import BudgetIndex
from tests.core.builders import NOW, budget, controller, pod


@pytest.mark.parametrize("state", [{"deletion_due": NOW}, {"pending": True, "ready": False}])
@pytest.mark.parametrize(("kind", "used"), [("StatefulSet", {"ns/budget": 1}), ("ReplicaSet", {})])
def test_a_stateful_pod_that_is_restarting_still_uses_its_budget(state, kind, used):
    assert load_of([pod(controller=controller(kind=kind), **state)], BudgetIndex([budget()])).budgets == used
