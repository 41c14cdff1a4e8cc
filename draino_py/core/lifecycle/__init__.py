"""A node's life, from fault to return. Start at planner.py."""
