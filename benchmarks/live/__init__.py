"""Benchmarks that run schedulers against a real API server, and the instruments that they share."""
