//! Feeds the engine from a live cluster and carries out its decisions.
