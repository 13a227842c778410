//! The digest that identifies a component, in the format of OCI registries.

use sha2::{Digest, Sha256};

/// `sha256:` and the hash of `wasm` in hexadecimal.
pub fn digest(wasm: &[u8]) -> String {
    Sha256::digest(wasm).iter().fold("sha256:".to_owned(), |text, byte| text + &format!("{byte:02x}"))
}
