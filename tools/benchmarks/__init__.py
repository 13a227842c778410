"""Snapshots for tools/bench, and scenarios and their instruments for tools/bench-steady.

A snapshot is a function that yields objects. Its pending pods say which group they are timed in.
"""
