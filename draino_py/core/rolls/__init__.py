"""NodeRolls. They sit above the node's state machine: they give it turns, and read their results.

Start at planner.py.
"""
