//! The Common Expression Language (CEL), with the libraries that Kubernetes 1.34 adds to it.
//!
//! [`Program::compile`] parses an expression and checks it against an [`Environment`], which declares the variables.
//! A [`Program`] turns into bytes and back without parsing, and asks [`Variables`] for just the fields that an
//! evaluation reaches.
//!
//! ```
//! use cel_language::{Arena, Environment, Program, Type, Value, Variables};
//!
//! struct Labels;
//!
//! impl<'a> Variables<'a> for Labels {
//!     fn read(&mut self, _variable: usize, path: &[&str]) -> Result<Option<Value<'a>>, String> {
//!         Ok((path == ["zone"]).then_some(Value::String("eu-1")))
//!     }
//! }
//!
//! let arena = Arena::new();
//! let variables = [("labels", Type::Map(&Type::String, &Type::String))];
//! let environment = Environment { variables: &variables, ..Environment::default() };
//! let bytes = Program::compile("labels.zone.startsWith('eu-')", &environment, &[Type::Bool], &arena)?.to_bytes();
//!
//! let program = Program::from_bytes(&bytes, &arena)?;
//! assert!(matches!(program.evaluate(&mut Labels, &arena)?, Value::Bool(true)));
//! # Ok::<(), cel_language::Error>(())
//! ```
//!
//! Programs and values live in an [`Arena`], so a [`Value`] is copied freely and nothing is freed one by one. To
//! evaluate many times, keep the program in one arena, and reset another between evaluations.
//!
//! The crate is written for a guest with 64 KiB of stack, whose code is compiled on first use. Every recursion is
//! bounded by [`MAX_DEPTH`], and every loop by [`MAX_COST`].
//!
//! The modules are in layers, and no layer uses a later one:
//!
//! 1. Foundations: `error`, `types`, and `scalars` such as quantities and timestamps.
//! 2. Values: `value`, their `order`, and the `environment` and `json` that they come from.
//! 3. Functions: `patterns`, the `context` of an evaluation, `equality`, and the `library` of overloads.
//! 4. Trees: `syntax` parses one, `check` turns it into a `tree` of operations, and `evaluate` runs that.
//! 5. Programs: `program` drives those steps, and `encoding` turns the result into bytes and back.

mod check;
mod context;
mod encoding;
mod environment;
mod equality;
mod error;
mod evaluate;
mod json;
mod library;
mod order;
mod patterns;
mod program;
mod scalars;
mod syntax;
mod tree;
mod types;
mod value;

pub use bumpalo::Bump as Arena;
pub use check::misspelled;
pub use environment::{Environment, Function, Variables};
pub use error::Error;
pub use program::Program;
pub use scalars::duration::parse as parse_duration;
pub use scalars::{Quantity, Semver};
pub use types::{Absence, Field, Shape, Type};
pub use value::Value;

/// The longest expression, in bytes. Kubernetes has the same limit for device selectors.
pub const MAX_SOURCE_BYTES: usize = 10 * 1024;

/// How deeply an expression or a value may nest. A chain of `&&` or of `||` is one level, however long.
pub const MAX_DEPTH: usize = 48;

/// What one evaluation may spend: a unit for each operation, each list element, and each 8 bytes of text that it
/// handles. Kubernetes has the same figure, in units that are close to these.
pub const MAX_COST: usize = 1_000_000;
