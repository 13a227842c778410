//! Formats timestamps for statuses.

/// The present time in RFC 3339, to the second, as Kubernetes writes it.
pub fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}
