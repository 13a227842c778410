//! The cluster as the scheduler knows it, and what plugins may read of it.
