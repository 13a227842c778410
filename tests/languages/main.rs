//! The author's commands, and policies in all five languages, built outside the checkout by their real toolchains.
//!
//! Compiling a component that holds an interpreter takes half a minute, so each language has two components: its
//! scaffold and its probe. Whatever does not depend on the language is tested with Rust or C.

mod cases;
mod commands;
mod docs;
mod each_language;
mod examples;
mod frozen;
mod groups;
#[path = "../offline/page.rs"]
mod page;
mod project;
mod refusals;
#[path = "../offline/support.rs"]
mod support;
mod without_sdk;
