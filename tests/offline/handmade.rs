//! Components written in wasm's text format. They compile in milliseconds.

#![allow(dead_code, reason = "each test binary that includes this file uses a part of it")]

/// A scorer that skips every pod, whose core module also holds `members`, and which holds `siblings` besides.
pub fn scorer(members: &str, siblings: &str) -> Vec<u8> {
    let text = format!(
        r#"(component
            (import "wasched:policy/cluster@1.0.0" (instance $cluster
                (export "pod" (type (sub resource)))
                (export "nodes" (type (sub resource)))))
            (alias export $cluster "pod" (type $pod))
            (alias export $cluster "nodes" (type $nodes))
            (core func $drop-pod (canon resource.drop $pod))
            (core func $drop-nodes (canon resource.drop $nodes))
            (core instance $drop (export "pod" (func $drop-pod)) (export "nodes" (func $drop-nodes)))
            (core module $code
                (import "drop" "pod" (func $drop-pod (param i32)))
                (import "drop" "nodes" (func $drop-nodes (param i32)))
                {members}
                (func (export "realloc") (param i32 i32 i32 i32) (result i32) i32.const 0)
                (func (export "score") (param i32 i32) (result i32)
                    (call $drop-pod (local.get 0))
                    (call $drop-nodes (local.get 1))
                    i32.const 0))
            (core instance $code (instantiate $code (with "drop" (instance $drop))))
            {siblings}
            (func $score (param "pod" (borrow $pod)) (param "feasible" (borrow $nodes))
                (result (result (option (list u8)) (error string)))
                (canon lift (core func $code "score") (memory (core memory $code "memory")) (realloc (core func $code "realloc"))))
            (instance $scorer (export "score" (func $score)))
            (export "wasched:policy/scorer@1.0.0" (instance $scorer)))"#
    );
    wat::parse_str(text).unwrap()
}

pub const MEMORY: &str = r#"(memory (export "memory") 1)"#;
