//! Maps errors to exit statuses: 2 for bad input, and 1 for any other error.

use std::fmt;
use std::process::ExitCode;

use wasched_manifests::InputError;

/// The exit status when `--fail-on-pending` or `--fail-on-violation` finds something.
pub const FINDINGS: u8 = 3;

#[derive(Debug)]
struct BadInput(String);

impl fmt::Display for BadInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for BadInput {}

/// Marks an error as bad input, so that it exits with status 2, as every [`InputError`] does.
pub fn bad_input(error: impl fmt::Display) -> anyhow::Error {
    BadInput(format!("{error:#}")).into()
}

/// Prints an error, and returns the status that it calls for.
pub fn report(error: &anyhow::Error) -> ExitCode {
    crate::output::error(format_args!("{error:#}"));
    let is_bad_input = error.chain().any(|cause| cause.is::<BadInput>() || cause.is::<InputError>());
    ExitCode::from(if is_bad_input { 2 } else { 1 })
}
