"""Generated clusters for `constraints`. Each pending pod names the group that it is timed in."""
