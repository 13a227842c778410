//! Names and uids for objects that a cluster would have named at random. The same input always gets the same ones.

/// FNV-1a with a final mix. The standard library's hashers may change between releases, and names must not.
fn hash(seed: &str) -> u64 {
    let sum =
        seed.bytes().fold(0xcbf2_9ce4_8422_2325_u64, |sum, byte| (sum ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    let mixed = (sum ^ (sum >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mixed ^ (mixed >> 29)
}

/// Up to 13 characters from the alphabet of Kubernetes' generated names.
pub(crate) fn suffix(seed: &str, length: usize) -> String {
    const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    let base = ALPHABET.len() as u64;
    let digits = std::iter::successors(Some(hash(seed)), |rest| Some(rest / base));
    digits.take(length).map(|rest| char::from(ALPHABET[(rest % base) as usize])).collect()
}

/// The name for one attempt at a `generateName` of `prefix`. It is short enough to be a label value.
pub(crate) fn generated(prefix: &str, attempt: u64) -> String {
    let start: String = prefix.chars().take(58).collect();
    format!("{start}{}", suffix(&format!("{prefix}{attempt}"), 5))
}

pub(crate) fn uid(kind: &str, namespace: &str, name: &str) -> String {
    let [high, low] = ["a", "b"].map(|half| hash(&format!("{half}/{kind}/{namespace}/{name}")));
    let hex = format!("{high:016x}{low:016x}");
    format!("{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])
}
