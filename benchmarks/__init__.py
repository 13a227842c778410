"""The benchmarks that `tools/bench` runs. `__main__` lists them.

`offline` holds those that need only wasched, and `live` those that run schedulers against an API server.
"""
