//! The scheduling cycle: filter, score, reserve, preempt, and reuse of answers.
