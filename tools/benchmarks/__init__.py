"""Snapshots for tools/bench. Each function yields objects; pending pods say which group they are timed in."""
