//! The names of a recording's files. Files with other names in the directory are left alone.

const SEGMENT: &str = ".segment";
/// The suffix of the file that lists the digests of a segment's components, one on each line.
const USES: &str = ".uses";
const COMPONENT: &str = ".wasm.zst";
/// A component is written under this name, and then renamed.
pub const PARTIAL: &str = "component.partial";

/// The meaning of a file's name.
pub enum Name {
    Segment(u64),
    Uses(u64),
    /// A component, with its digest.
    Component(String),
    Partial,
}

impl Name {
    pub fn parse(name: &str) -> Option<Self> {
        let number = |suffix| name.strip_suffix(suffix)?.parse().ok().filter(|number: &u64| *number < u64::MAX / 2);
        let digest = || Some(format!("sha256:{}", name.strip_suffix(COMPONENT)?.strip_prefix("sha256-")?));
        let segment = number(SEGMENT).filter(|&number| segment(number) == name).map(Self::Segment);
        let partial = (name == PARTIAL).then_some(Self::Partial);
        segment.or(number(USES).map(Self::Uses)).or(digest().map(Self::Component)).or(partial)
    }
}

pub fn segment(number: u64) -> String {
    format!("{number:08}{SEGMENT}")
}

pub fn uses(number: u64) -> String {
    format!("{number:08}{USES}")
}

/// The file name of a component. Punctuation is replaced, so that a damaged journal cannot name a path elsewhere.
pub fn component(digest: &str) -> String {
    digest.replace(|letter: char| !letter.is_ascii_alphanumeric(), "-") + COMPONENT
}
