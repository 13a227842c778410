//! The errors of loading and calling a plugin. Messages do not name the plugin; callers add that.

use std::fmt;
use std::time::Duration;

use rustc_demangle::demangle;
use serde::{Deserialize, Serialize};
use wasched_cluster::ReadError;
use wasmtime::{OutOfMemory, PoolConcurrencyLimitError, Trap, WasmBacktrace};

use crate::budget::{Budget, CompileLimits};
use crate::text::{brief, line, worker_line};
use crate::trace::{MAX_RUNNING, TracedRead};

/// Why a component cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LoadError {
    /// The component is at fault, and the text says what to do.
    #[error("{0}")]
    Invalid(String),
    /// The compiler exceeded these limits, and was killed.
    #[error(
        "compiling it takes more than {} MiB of memory or {} s of CPU time; make it smaller or less deeply nested",
        .0.memory >> 20,
        .0.cpu_time.as_secs()
    )]
    TooCostly(CompileLimits),
    /// The container's memory limit leaves the compiler only this many bytes, and it needs more.
    #[error(
        "compiling it takes more than the {} MiB that the scheduler's memory limit leaves; an administrator can raise that",
        .0 >> 20
    )]
    NoRoom(u64),
    /// The component is a tenant's, and the kernel cannot confine a process, for this reason.
    #[error("tenants' policies do not run here, as the kernel cannot confine their processes: {0}")]
    Unconfined(String),
    /// The host is at fault, and trying again may help.
    #[error("{0}")]
    Host(String),
}

/// Why a call gave no answer. It displays as what the plugin did, such as `ran out of fuel`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum FailureKind {
    /// The plugin returned an error.
    #[error("reported an error: {0}")]
    Reported(String),
    /// The plugin panicked, overflowed its stack or did something else that wasm forbids.
    #[error("crashed ({0})")]
    Trapped(String),
    /// The plugin broke a rule of the contract, or read something that its policy is not granted.
    #[error("broke the contract: {0}")]
    Violation(String),
    /// The policy's arguments do not fit the plugin's schema. The text starts with the field.
    #[error("refused its arguments: {0}")]
    Arguments(String),
    /// The plugin's description lists this kind, which the policy is not granted.
    #[error("needs to read {0}, which its policy is not granted; add that to `kinds`")]
    NeedsKind(String),
    /// The plugin's description lists this node field, which the policy is not granted.
    #[error("needs to read {0} of nodes; an administrator can add that to the settings' `tenants.nodeFields`")]
    NeedsNodeField(String),
    /// The call used up this much fuel.
    #[error("ran out of fuel ({0} units; it has a loop, or needs a larger budget)")]
    OutOfFuel(u64),
    /// The call used up this much CPU time before its fuel ran out.
    #[error("ran out of CPU time ({0:?}; it has a loop, or needs a larger fuel budget)")]
    OutOfTime(Duration),
    /// The call asked for more memory than its budget allows.
    #[error("ran out of memory (it wanted {} MiB, and its budget is {} MiB)", .wanted.div_ceil(1 << 20), .limit >> 20)]
    OutOfMemory {
        /// The bytes that the call asked for in total.
        wanted: usize,
        /// The bytes that the budget allows.
        limit: usize,
    },
    /// The plugin's worker ended, hung or sent a malformed message.
    #[error("lost its worker, which {0}")]
    Worker(String),
    /// The host could not run the call, through no fault of the plugin's.
    #[error("could not be run: {0}")]
    Host(String),
}

impl FailureKind {
    /// A short, fixed name for the kind, fit for a metric's label.
    pub fn label(&self) -> &'static str {
        match self {
            Self::Reported(_) | Self::Arguments(_) => "error",
            Self::Trapped(_) => "crash",
            Self::Violation(_) | Self::NeedsKind(_) | Self::NeedsNodeField(_) => "contract",
            Self::OutOfFuel(_) => "fuel",
            Self::OutOfTime(_) => "time",
            Self::OutOfMemory { .. } => "memory",
            Self::Worker(_) => "worker",
            Self::Host(_) => "host",
        }
    }

    /// Whether the call used more fuel, time or memory than its budget allows.
    pub fn is_over_budget(&self) -> bool {
        self.is_overrun() || matches!(self, Self::OutOfMemory { .. })
    }

    /// Whether the call ran out of fuel or CPU time.
    pub(crate) fn is_overrun(&self) -> bool {
        matches!(self, Self::OutOfFuel(_) | Self::OutOfTime(_))
    }

    pub(crate) fn check_memory(wanted: usize, budget: Budget) -> Result<(), Self> {
        let limit = budget.memory_limit();
        if wanted > limit { Err(Self::OutOfMemory { wanted, limit }) } else { Ok(()) }
    }

    pub(crate) fn of_read(error: ReadError, budget: Budget) -> Self {
        match error {
            ReadError::OutOfFuel => Self::OutOfFuel(budget.fuel),
            ReadError::Refused(why) => Self::Violation(line(&why)),
        }
    }

    /// Makes the text of a failure that a worker reports bounded and printable.
    pub(crate) fn sanitized(mut self) -> Self {
        match &mut self {
            Self::Reported(text)
            | Self::Trapped(text)
            | Self::Violation(text)
            | Self::Arguments(text)
            | Self::NeedsKind(text)
            | Self::NeedsNodeField(text)
            | Self::Worker(text)
            | Self::Host(text) => {
                *text = worker_line(text);
            }
            Self::OutOfFuel(_) | Self::OutOfTime(_) | Self::OutOfMemory { .. } => {}
        }
        self
    }

    /// The failure for an error in which the kernel denied the host memory or a file.
    pub(crate) fn of_host(error: &wasmtime::Error) -> Self {
        Self::Host(line(&format!("{error:#}{}", crate::engine::address_space_hint())))
    }

    pub(crate) fn classify(error: &wasmtime::Error, budget: Budget) -> Self {
        if let Some(kind) = error.downcast_ref::<Self>() {
            return kind.clone();
        }
        if error.downcast_ref::<PoolConcurrencyLimitError>().is_some() {
            return Self::Host("every instance slot is in use".into());
        }
        let is_from_kernel = error.chain().any(|cause| cause.is::<rustix::io::Errno>() || cause.is::<std::io::Error>());
        if is_from_kernel || error.is::<OutOfMemory>() {
            return Self::of_host(error);
        }
        match error.downcast_ref::<Trap>() {
            Some(Trap::OutOfFuel) => Self::OutOfFuel(budget.fuel),
            Some(trap) => {
                let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
                // The top frames of an abort belong to the language's runtime, and its own message says more.
                let place = frames
                    .first()
                    .and_then(|frame| frame.func_name())
                    .filter(|_| *trap != Trap::UnreachableCodeReached);
                Self::Trapped(line(
                    &place.map_or_else(|| trap.to_string(), |name| format!("{trap}, in {:#}", demangle(name))),
                ))
            }
            // Any other error comes from reading the guest's values: invalid text, a stale handle or an oversized list.
            None => Self::Violation(line(&error.root_cause().to_string())),
        }
    }
}

/// The names of the guest's functions that were running, innermost first.
pub(crate) fn innermost_functions(error: &wasmtime::Error) -> Vec<String> {
    let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
    // Skip the component's generated shims between guest and host, which have names too.
    let names = frames.iter().filter_map(|frame| frame.func_name()).filter(|name| !name.starts_with("indirect-"));
    let mut names: Vec<&str> = names.map(|name| &name[..name.floor_char_boundary(1024)]).collect();
    names.dedup();
    let names = names.into_iter().take(MAX_RUNNING).map(|name| format!("{:#}", demangle(name)));
    // Stop at the generated bindings, since the frames above them only show which hook was called.
    let is_binding = |name: &str| name.contains("wasched:policy/") || name.contains("wasched::policy::");
    names
        .enumerate()
        .take_while(|(depth, name)| *depth == 0 || !is_binding(name))
        .map(|(_, name)| brief(&name))
        .collect()
}

/// A failed call. It displays on one line, with the start and the end of the log, which is where a crash leaves its
/// message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// What happened.
    pub kind: FailureKind,
    /// The last lines that the call logged or printed.
    pub log: Vec<String>,
    /// If details were wanted, the call's reads with their answers.
    pub trace: Vec<TracedRead>,
    /// If the call ran out of fuel or time: which functions it was in, and which reads had cost most.
    pub spending: Option<Box<str>>,
}

impl From<FailureKind> for Failure {
    fn from(kind: FailureKind) -> Self {
        Self { kind, log: Vec::new(), trace: Vec::new(), spending: None }
    }
}

impl Failure {
    /// What happened, without the log.
    pub fn summary(&self) -> String {
        match &self.spending {
            Some(spending) => format!("{}; {spending}", self.kind),
            None => self.kind.to_string(),
        }
    }

    /// What happened, without any text that the plugin chose, since that may quote whatever the plugin can read.
    pub fn redacted(&self) -> String {
        match &self.kind {
            FailureKind::Reported(_) | FailureKind::Arguments(_) => "reported an error".into(),
            FailureKind::NeedsKind(_) | FailureKind::NeedsNodeField(_) => "needs what it is not granted".into(),
            FailureKind::Trapped(_) => "crashed".into(),
            FailureKind::Violation(_) => "broke the contract".into(),
            FailureKind::OutOfMemory { .. } => "ran out of memory".into(),
            FailureKind::Worker(_) => "lost its worker".into(),
            kind @ (FailureKind::OutOfFuel(_) | FailureKind::OutOfTime(_) | FailureKind::Host(_)) => kind.to_string(),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        const END_BYTES: usize = 320;
        formatter.write_str(&self.summary())?;
        let log = self.log.iter().map(|line| line.trim()).collect::<Vec<_>>().join(" | ");
        match log.len() {
            0 => Ok(()),
            length if length <= 2 * END_BYTES => write!(formatter, "; its log: {log}"),
            length => {
                let head = log.floor_char_boundary(END_BYTES);
                let tail = log.ceil_char_boundary(length - END_BYTES);
                write!(formatter, "; its log: {} ... {}", &log[..head], &log[tail..])
            }
        }
    }
}

impl std::error::Error for Failure {}
