"""Sends the same seeded random commands to two servers and compares the replies.

`families/` holds a generator for each command, `draw.py` the arguments that they share, `judges.py` the ways in which
two right replies may differ, `workload.py` the mixing, and `runner.py` the comparison and the shrinking of a failure.
"""
