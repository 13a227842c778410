//! Verifies signatures that were made with a key pair.

use base64::prelude::{BASE64_STANDARD, Engine};
use p256::ecdsa::signature::Verifier;
use p256::ecdsa::{Signature, VerifyingKey};
use p256::pkcs8::DecodePublicKey;

/// A public key that the administrator trusts.
#[derive(Clone, Debug, PartialEq)]
pub struct SigningKey {
    key: VerifyingKey,
    /// The digest of the key, which identifies it as a signer.
    pub fingerprint: String,
}

impl SigningKey {
    pub fn from_pem(pem: &str) -> Result<Self, String> {
        let key = VerifyingKey::from_public_key_pem(pem.trim())
            .map_err(|_| "must be the text of an ECDSA P-256 public key in PEM, such as cosign.pub")?;
        Ok(Self { fingerprint: wasched_sandbox::digest(&key.to_sec1_bytes()), key })
    }
}

/// Returns the fingerprint of the key that signed `message`, if it is among `keys`. `signature` is in base64.
pub fn signer(keys: &[SigningKey], message: &[u8], signature: &str) -> Option<String> {
    let signature = Signature::from_der(&BASE64_STANDARD.decode(signature.trim()).ok()?).ok()?;
    keys.iter().find(|listed| listed.key.verify(message, &signature).is_ok()).map(|listed| listed.fingerprint.clone())
}
