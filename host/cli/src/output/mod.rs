//! Prints results to standard output, and everything else to standard error. A closed pipe never causes a panic.

mod progress;
mod table;
mod text;

use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use anyhow::Context;
use clap::{Args, ValueEnum};
use serde::Serialize;

pub use progress::Progress;
pub use table::Table;
pub use text::{amount, by_message, count, duration, first_of, paragraph, percent, printable, time};

/// How results are printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Table,
    Json,
    Yaml,
}

/// The `-o` flag.
#[derive(Args, Debug)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// How to print the result
    #[arg(short = 'o', long = "output", value_name = "FORMAT", default_value = "table")]
    pub format: Format,
}

impl Output {
    /// Prints `result` as JSON or YAML. For `-o table`, prints the text from `for_people`, which must be [`printable`]
    /// already.
    pub fn print(&self, result: &impl Serialize, for_people: impl FnOnce() -> String) -> anyhow::Result<()> {
        match self.format {
            Format::Table => print(&for_people()),
            Format::Json => print(&(text::printable_json(serde_json::to_string_pretty(result)?) + "\n")),
            Format::Yaml => print(&serde_saphyr::to_string(result)?),
        }
    }
}

/// Writes to standard output. A reader that stops early, such as `head`, is no failure.
pub fn print(text: &str) -> anyhow::Result<()> {
    let mut stdout = BufWriter::new(io::stdout().lock());
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

/// Writes a line to standard error.
pub fn note(text: impl Display) {
    // There is nowhere left to report a failure of standard error.
    let _ = writeln!(io::stderr(), "{}", printable(&text.to_string()));
}

pub fn warning(text: impl Display) {
    // `run` and `extender` keep a log, and a plain line would break its format.
    match tracing::dispatcher::has_been_set() {
        true => tracing::warn!("{}", printable(&text.to_string())),
        false => note(format_args!("warning: {text}")),
    }
}

/// Prints an error. Lines after the first may come from a compiler or a plugin, so they are indented and cannot pass
/// for wasched's own messages.
pub fn error(text: impl Display) {
    for (index, line) in text.to_string().lines().enumerate() {
        note(format_args!("{}{line}", if index == 0 { "error: " } else { "  " }));
    }
}
