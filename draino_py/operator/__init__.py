"""The running process: watches, carries out the plan, and reports."""
