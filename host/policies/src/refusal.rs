//! Why a version of a policy is not loaded.

use wasched_manifests::Problem;

/// The `reason` of a policy's `Ready` condition when that is false.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    InvalidSpec,
    /// It asks for something that the administrator does not allow.
    Forbidden,
    /// The component could not be fetched, or a kind may not be listed.
    Unavailable,
    /// The component is not the one that was pinned, or is not signed.
    Unverified,
    InvalidComponent,
    /// The compiler was stopped.
    TooCostly,
    /// The component did not start, or refused its arguments.
    ValidationFailed,
    /// It is a tenant's, and the kernel cannot confine its processes.
    NotConfined,
    /// It failed on a pod on which the version in force does not.
    FailedTrial,
    /// It is the first version, and this cluster's pods take more than its budget.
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

    /// Whether it can pass with no change that we watch for: a server comes back, or a signature is added.
    pub fn may_pass(self) -> bool {
        matches!(self, Self::Unavailable | Self::Unverified)
    }

    pub fn because(self, problem: Problem) -> Refusal {
        Refusal { reason: self, problem }
    }

    /// A refusal of what the source leads to.
    pub fn of_source(self, text: impl Into<String>) -> Refusal {
        self.because(Problem::at("spec.source", text))
    }
}

/// Its text may quote a user or a server, control characters included.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", .problem.text)]
pub struct Refusal {
    pub(crate) reason: Reason,
    pub(crate) problem: Problem,
}
