//! Reads manifests and dumps as people have them.
