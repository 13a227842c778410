//! The error type for a version of a policy that cannot be loaded.

use wasched_manifests::Problem;

/// The `reason` of a policy's `Ready` condition when that is false.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    InvalidSpec,
    /// The policy asks for something that the administrator does not allow.
    Forbidden,
    /// The component could not be fetched, or a kind may not be listed.
    Unavailable,
    /// The component is not the one that was pinned, or is not signed.
    Unverified,
    InvalidComponent,
    /// The compiler was stopped at its limit on memory or CPU time.
    TooCostly,
    /// The component did not start, or refused its arguments.
    ValidationFailed,
    /// The policy is a tenant's, and the kernel cannot confine its worker or compiler.
    NotConfined,
    /// The version failed for a pod for which the last good version does not.
    FailedTrial,
    /// The policy's first version needs more than its budget on this cluster.
    OverBudget,
}

impl Reason {
    pub fn name(self) -> &'static str {
        match self {
            Self::InvalidSpec => "InvalidSpec",
            Self::Forbidden => "Forbidden",
            Self::Unavailable => "Unavailable",
            Self::Unverified => "Unverified",
            Self::InvalidComponent => "InvalidComponent",
            Self::TooCostly => "TooCostly",
            Self::ValidationFailed => "ValidationFailed",
            Self::NotConfined => "NotConfined",
            Self::FailedTrial => "FailedTrial",
            Self::OverBudget => "OverBudget",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        let all = [
            Self::InvalidSpec,
            Self::Forbidden,
            Self::Unavailable,
            Self::Unverified,
            Self::InvalidComponent,
            Self::TooCostly,
            Self::ValidationFailed,
            Self::NotConfined,
            Self::FailedTrial,
            Self::OverBudget,
        ];
        all.into_iter().find(|reason| reason.name() == name)
    }

    /// Whether the cause can go away without any watched object changing, as when a server comes back or a signature is
    /// added. Such a version is retried with backoff.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::Unavailable | Self::Unverified)
    }

    pub fn because(self, problem: Problem) -> LoadRefusal {
        LoadRefusal { reason: self, problem }
    }

    /// A refusal that blames `spec.source`.
    pub fn at_source(self, text: impl Into<String>) -> LoadRefusal {
        self.because(Problem::at("spec.source", text))
    }
}

/// Why a version was not loaded. The text may quote a user or a server, so escape it before printing it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", .problem.text)]
pub struct LoadRefusal {
    pub(crate) reason: Reason,
    pub(crate) problem: Problem,
}
