//! Compiles plugins and runs each call in a fresh, metered instance.
