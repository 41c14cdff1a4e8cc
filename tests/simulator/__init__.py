"""A whole fleet in memory, with a fake clock, around the real planner.

A seed gives a story of faults, people, other programs and crashes. In that of a negative seed, rolls also
have the rarer fields. It judges as a user would, by cordons, evictions, Jobs and reboots. It stands in for
the operator's shell and the API server, so it proves nothing about those.
"""
