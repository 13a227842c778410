//! Turns a KubeSchedulerConfiguration into profiles of built-in plugins.
