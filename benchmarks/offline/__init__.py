"""Benchmarks that run wasched or the timer on generated files."""
