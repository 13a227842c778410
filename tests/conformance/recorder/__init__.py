"""Generates scheduling cases, and records what kube-scheduler decides in them. See ../README.md."""
