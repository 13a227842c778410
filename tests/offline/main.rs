//! Tests of the `wasched` binary that need nothing but cargo.

mod support;
