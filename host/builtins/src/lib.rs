//! The built-in plugins, compiled from source and embedded.
