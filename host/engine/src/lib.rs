//! Makes one decision about a pod or a gang: filter, score, reserve or preempt. Answers are reused while they are
//! valid.
//!
//! ```text
//! hold? -> filter (each predicate) -> score (each scorer) -> weigh, pick -> reserve -> Outcome::Placed
//!              \-> no node fits -> preempt -> Outcome::Pending, with what to wait for
//! ```
//!
//! A gang's decision consists of one such cycle for each member.
//!
//! [`Scheduler::decide`] leaves the cluster as it found it, and takes the time from its caller. No placement rule lives
//! here: every verdict and score comes from a plugin.
//!
//! A *predicate*, *scorer*, *reserver*, *grouper* or *proposer* is a policy with the hook `filter`, `score`, `reserve`,
//! `assign` or `propose`. A *runner* is a policy with its kept answers and statistics, and most code names a policy by
//! its runner's index. A *trial* is a transaction that is dropped once plugins have been asked about it.

mod answer;
mod audit;
mod backoff;
mod breaker;
mod candidate;
mod circumstances;
mod comparison;
mod cycle;
mod cycles;
mod decide;
mod decision;
mod disruption;
mod dry_run;
mod explain;
mod failure;
mod feasibility;
mod filter;
mod gang;
mod groupers;
mod hold;
mod kept;
mod memo;
mod message;
mod node_report;
mod plan;
mod policy;
mod policy_set;
mod preempt;
mod privileges;
mod publishing;
mod recheck;
mod rejection;
mod reserve;
mod rows;
mod runner;
mod running_gangs;
mod scheduler;
mod score;
mod shadow;
mod shared_waits;
mod spared;
mod tenant_rejection;
mod trials;
mod unschedulable;
mod victims;
mod wait;
mod worker_calls;

pub use answer::Filtered;
pub use audit::Violation;
pub use backoff::Backoff;
pub use candidate::{Candidate, Share};
pub use circumstances::{Circumstances, OldAnswer, Past, PastFailure};
pub use cycles::{Options, WorkerTime};
pub use decision::{Decision, GangNote, Nomination, Outcome, Pending, PendingKind, Placement, ShadowNote};
pub use dry_run::{DryRun, DryRunResult};
pub use explain::Explanation;
pub use failure::{BrokenPromise, PolicyFailure};
pub use gang::{Gang, GangDecision, GangStep, GangVerdict, Grouping, Prospect};
pub use message::{digest_of_reasons, shorten_message};
pub use node_report::{NodeReport, PassedOver};
pub use policy::{Enforcement, FailurePolicy, MAX_WEIGHT, Policy, Preemption, Profile, Provenance, Scope};
pub use policy_set::{Awaited, PolicySet};
pub use privileges::{AllowedEffects, Privileges, is_tenants_annotation};
pub use rejection::Rejection;
pub use runner::{HookStats, TracedCall};
pub use scheduler::{Scheduler, Totals, Verdicts};
pub use spared::Spared;
pub use tenant_rejection::TenantRejection;
pub use wait::Wait;
