"""How long a drain waits for the pods that ask. The planner and the running drain both ask this."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from draino_py.core.drain.asks import Ask, Wish
from draino_py.core.objects.turn import Delay
from draino_py.core.policy.settings import PodPolicy
from draino_py.core.policy.windows import Window, is_open, next_open_together
from draino_py.core.values.times import LATEST

# A roll waits this long for a notice to run out. It skips a node that needs longer.
BRIEF_NOTICE = timedelta(minutes=15)


@dataclass(frozen=True, slots=True)
class Hold:
    """LATEST stands for never."""

    # The asks that keep every pod of the node where it is.
    asks: tuple[Ask, ...]
    since: datetime
    # When the platform stops waiting for tenants.
    deadline: datetime
    # When it ends, unless a pod changes; and when any part of it does.
    until: datetime
    changes_at: datetime
    never_overlaps: bool = False
    # Whether the pods that want notice should have it by now, and the time that each is told.
    notice_is_due: bool = False
    notices: tuple[tuple[Ask, datetime], ...] = ()
    # It consists of notices alone, and ends within BRIEF_NOTICE of their start.
    is_brief: bool = False

    @property
    def needs_a_cordon(self) -> bool:
        """Whether a cordon helps to end it: notice is then given, and no new pod can land."""
        is_endless = self.never_overlaps or any(each.is_lasting for each in self.asks)
        return not is_endless and any(each.wish is not Wish.WINDOW for each in self.asks)


def hold_of(
    asks: Sequence[Ask],
    rules: PodPolicy,
    delay: Delay | None,
    cordoned_at: datetime,
    now: datetime,
    own_windows: tuple[Window, ...] = (),
    *,
    is_taken_out: bool = True,
) -> Hold | None:
    """`own_windows` are the platform's, which must be open too."""
    if not asks:
        return None
    since, blocking_ends = delay.since if delay else now, rules.blocking_ends(cordoned_at)
    deadline = LATEST if rules.max_pod_delay is None else since + rules.max_pod_delay
    blocking = [each for each in asks if each.wish is Wish.FINISH and now < blocking_ends]
    heard = asks if now < deadline else ()
    holds = [each for each in heard if each.wish is Wish.HOLD and now < each.until]
    windows = [each for each in heard if each.wish is Wish.WINDOW]
    wanting_notice = [each for each in heard if each.wish is Wish.NOTICE]

    free_at, never_overlaps = max([now, *(each.until for each in holds)]), False
    if windows and free_at < LATEST:
        opens = next_open_together([own_windows, *(each.windows for each in windows)], free_at)
        free_at, never_overlaps = opens or LATEST, opens is None
    closed = [each for each in windows if never_overlaps or not is_open(each.windows, now)]
    free_at = max(min(free_at, deadline), blocking_ends if blocking else now)

    longest = max((each.notice for each in wanting_notice), default=timedelta())
    noticed_at = delay.noticed_at if delay and delay.noticed_at else max(free_at - longest, now)
    ends = [(each, min(max(noticed_at, each.created) + each.notice, deadline)) for each in wanting_notice]
    ends = [(each, end) for each, end in ends if end > now]
    if not (active := (*blocking, *holds, *closed, *(each for each, _ in ends))):
        return None
    until = min(max([free_at, *(end for _, end in ends)]), LATEST)
    is_brief = len(active) == len(ends) and until <= noticed_at + BRIEF_NOTICE
    changes = [deadline, *(each.until for each in holds)]
    if ends and not (is_taken_out or (delay and delay.noticed_at)):
        # Notice is given only after the cordon, and nobody knows when that will be.
        until = free_at if free_at > now and longest <= BRIEF_NOTICE else deadline
    elif ends:
        changes.append(noticed_at)
    return Hold(
        active,
        since,
        deadline,
        until,
        min(each for each in (until, *changes) if each > now),
        never_overlaps,
        notice_is_due=bool(ends) and noticed_at <= now,
        notices=tuple(ends) if delay and delay.noticed_at else (),
        is_brief=is_brief,
    )
