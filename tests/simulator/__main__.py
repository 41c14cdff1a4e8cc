"""`make simulate`: plays stories until one fails, or the time is up."""

import argparse
import re
import sys
import time
from collections import defaultdict
from itertools import count

from tests.simulator.planted import FAULTS, plant


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first story")
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--plant", choices=FAULTS, help="put a fault into the planner first")
    parser.add_argument("--no-shrink", action="store_true")
    parser.add_argument("--all", action="store_true", help="go on, and list each finding with its first seed")
    parser.add_argument(
        "--tell", metavar="WORDS", help="tell how the first story comes to the finding with these"
    )
    options = parser.parse_args()
    if options.plant:
        plant(FAULTS[options.plant])
    from tests.simulator import stories  # Only now, so that it gets the planted code.

    if options.tell:
        story = stories.draw(options.seed)
        print(stories.tell(story, next(each for each in stories.all_findings(story) if options.tell in each)))
        return 1
    end, played, seeds = time.monotonic() + options.seconds, 0, defaultdict(list)
    wanted = FAULTS[options.plant].finding if options.plant else ""
    for seed in (sign * each for each in count(options.seed) for sign in (1, -1)):
        if time.monotonic() >= end:
            break
        story = stories.draw(seed)
        if options.all:
            for finding in stories.all_findings(story):
                seeds[finding].append(seed)
                print(f"Seed {seed}: {finding}", file=sys.stderr)
        elif (why := stories.failure(story)) and re.search(wanted, why):
            print(f"Seed {seed} FAILS: {why}" if options.no_shrink else stories.tell(story))
            return 1
        played += 1
    for finding, found in sorted(seeds.items()):
        print(f"{finding}: {len(found)} times, first in {found[:3]}")
    ending = f"with {len(seeds)} findings" if seeds else "and no promise was broken"
    print(f"{played} stories from seed {options.seed}, {ending}")
    return 1 if seeds else 0


if __name__ == "__main__":
    sys.exit(main())
