//! Tools for plugin authors: scaffolding, building, testing and measuring.
