//! Keys, and the certificates and timestamps that Sigstore's authorities issue with them.

use ring::digest::{SHA256, digest};
use ring::rand::SystemRandom;
use ring::signature::{self, EcdsaKeyPair, EcdsaSigningAlgorithm, Ed25519KeyPair, KeyPair};

use super::der::*;
use super::{CODE_SIGNING, SIGNED_AT, Signing};

const YEAR: i64 = 365 * 24 * 3600;

pub fn sha256(bytes: &[u8]) -> Vec<u8> {
    digest(&SHA256, bytes).as_ref().to_vec()
}

pub enum Key {
    P256(EcdsaKeyPair),
    P384(EcdsaKeyPair),
    Ed25519(Ed25519KeyPair),
}

impl Key {
    pub fn p256() -> Self {
        Self::P256(generate(&signature::ECDSA_P256_SHA256_ASN1_SIGNING))
    }

    pub fn p384() -> Self {
        Self::P384(generate(&signature::ECDSA_P384_SHA384_ASN1_SIGNING))
    }

    pub fn ed25519() -> Self {
        let pkcs8 = Ed25519KeyPair::generate_pkcs8(&SystemRandom::new()).unwrap();
        Self::Ed25519(Ed25519KeyPair::from_pkcs8(pkcs8.as_ref()).unwrap())
    }

    pub fn sign(&self, message: &[u8]) -> Vec<u8> {
        match self {
            Self::P256(pair) | Self::P384(pair) => pair.sign(&SystemRandom::new(), message).unwrap().as_ref().to_vec(),
            Self::Ed25519(pair) => pair.sign(message).as_ref().to_vec(),
        }
    }

    pub fn raw_public(&self) -> &[u8] {
        match self {
            Self::P256(pair) | Self::P384(pair) => pair.public_key().as_ref(),
            Self::Ed25519(pair) => pair.public_key().as_ref(),
        }
    }

    /// As a `SubjectPublicKeyInfo`.
    pub fn public(&self) -> Vec<u8> {
        let on_curve = |curve| sequence(&[&oid("1.2.840.10045.2.1"), &oid(curve)]);
        let algorithm = match self {
            Self::P256(_) => on_curve("1.2.840.10045.3.1.7"),
            Self::P384(_) => on_curve("1.3.132.0.34"),
            Self::Ed25519(_) => self.signature_algorithm(),
        };
        sequence(&[&algorithm, &bits(self.raw_public())])
    }

    pub fn id(&self) -> Vec<u8> {
        sha256(&self.public())
    }

    fn signature_algorithm(&self) -> Vec<u8> {
        sequence(&[&oid(match self {
            Self::P256(_) => "1.2.840.10045.4.3.2",
            Self::P384(_) => "1.2.840.10045.4.3.3",
            Self::Ed25519(_) => "1.3.101.112",
        })])
    }
}

fn generate(algorithm: &'static EcdsaSigningAlgorithm) -> EcdsaKeyPair {
    let pkcs8 = EcdsaKeyPair::generate_pkcs8(algorithm, &SystemRandom::new()).unwrap();
    EcdsaKeyPair::from_pkcs8(algorithm, pkcs8.as_ref(), &SystemRandom::new()).unwrap()
}

/// A key with a certificate that lasts for years.
pub struct Authority {
    key: Key,
    name: Vec<u8>,
    issuer: Vec<u8>,
    pub certificate: Vec<u8>,
}

impl Authority {
    /// A certificate authority. Without a `parent` it is a root.
    pub fn for_certificates(name: &str, parent: Option<&Self>) -> Self {
        let is_authority = extension("2.5.29.19", true, &sequence(&[TRUE]));
        let signs_certificates = extension("2.5.29.15", true, &[0x03, 2, 1, 0x06]);
        let for_code = parent.map(|_| extended_usage(CODE_SIGNING, false)).unwrap_or_default();
        Self::new(name, Key::p384(), parent, &[is_authority, signs_certificates, for_code].concat())
    }

    pub fn for_timestamps(parent: &Self) -> Self {
        let extensions = [signs_data(), extended_usage("1.3.6.1.5.5.7.3.8", true)].concat();
        Self::new("timestamps", Key::p256(), Some(parent), &extensions)
    }

    fn new(name: &str, key: Key, parent: Option<&Self>, extensions: &[u8]) -> Self {
        let name = sequence(&[&set(&[&sequence(&[&oid("2.5.4.3"), &text(name)])])]);
        let issuer = parent.map_or(&name, |parent| &parent.name).clone();
        let mut own = Self { key, name, issuer, certificate: Vec::new() };
        let signer = parent.unwrap_or(&own);
        let validity = [SIGNED_AT - YEAR, SIGNED_AT + 20 * YEAR];
        own.certificate = signer.seal(&signer.draft(&own.name, &own.key, validity, extensions));
        own
    }

    /// A certificate for ten minutes as Fulcio makes it, with the receipt of a certificate transparency log.
    pub fn certify(&self, key: &Key, signing: &Signing<'_>, log: &Key) -> Vec<u8> {
        let name_tag = if signing.identity.contains("://") { 0x86 } else { 0x81 };
        let mut extensions = [
            signs_data(),
            extended_usage(signing.usage, false),
            extension("2.5.29.17", true, &sequence(&[&tagged(name_tag, signing.identity.as_bytes())])),
            extension("1.3.6.1.4.1.57264.1.1", false, signing.issuer.as_bytes()),
            extension("1.3.6.1.4.1.57264.1.8", false, &text(signing.issuer)),
        ]
        .concat();
        let validity = [SIGNED_AT - 60, SIGNED_AT + 540];
        let draft = |extensions: &[u8]| self.draft(&sequence(&[]), key, validity, extensions);

        // RFC 6962, section 3.2. A precertificate's length takes three bytes.
        let millisecond = (SIGNED_AT * 1000).to_be_bytes();
        let entry = [&[0, 1], &self.key.id()[..], &[0], &with_length(&draft(&extensions))].concat();
        let signature = log.sign(&[&[0, 0], &millisecond[..], &entry, &[0, 0]].concat());
        let receipt = [&[0], &log.id()[..], &millisecond, &[0, 0, 4, 3], &with_length(&signature)].concat();
        extensions.extend(extension("1.3.6.1.4.1.11129.2.4.2", false, &octets(&with_length(&with_length(&receipt)))));
        self.seal(&draft(&extensions))
    }

    /// An RFC 3161 response that says that `message` existed at `second`.
    pub fn timestamp(&self, message: &[u8], second: i64) -> Vec<u8> {
        let hash = sequence(&[&oid("2.16.840.1.101.3.4.2.1")]);
        let info_type = oid("1.2.840.113549.1.9.16.1.4");
        let imprint = sequence(&[&hash, &octets(&sha256(message))]);
        let info = sequence(&[&integer(1), &oid("1.2.3.4"), &imprint, &integer(1), &generalized_time(second)]);
        let attribute = |id, value: &[u8]| sequence(&[&oid(id), &set(&[value])]);
        let attributes =
            [attribute("1.2.840.113549.1.9.3", &info_type), attribute("1.2.840.113549.1.9.4", &octets(&sha256(&info)))]
                .concat();
        let signer = sequence(&[
            &integer(1),
            &sequence(&[&self.issuer, &integer(1)]),
            &hash,
            &context(0, &attributes),
            &self.key.signature_algorithm(),
            &octets(&self.key.sign(&set(&[&attributes]))),
        ]);
        let content = sequence(&[&info_type, &context(0, &octets(&info))]);
        let signed =
            sequence(&[&integer(3), &set(&[&hash]), &content, &context(0, &self.certificate), &set(&[&signer])]);
        sequence(&[&sequence(&[&integer(0)]), &sequence(&[&oid("1.2.840.113549.1.7.2"), &context(0, &signed)])])
    }

    /// A `TBSCertificate`.
    fn draft(&self, subject: &[u8], key: &Key, validity: [i64; 2], extensions: &[u8]) -> Vec<u8> {
        sequence(&[
            &context(0, &integer(2)),
            &integer(1),
            &self.key.signature_algorithm(),
            &self.name,
            &sequence(&[&validity.map(utc_time).concat()]),
            subject,
            &key.public(),
            &context(3, &sequence(&[extensions])),
        ])
    }

    fn seal(&self, draft: &[u8]) -> Vec<u8> {
        sequence(&[draft, &self.key.signature_algorithm(), &bits(&self.key.sign(draft))])
    }
}

fn extension(id: &str, is_critical: bool, value: &[u8]) -> Vec<u8> {
    sequence(&[&oid(id), if is_critical { TRUE } else { &[] }, &octets(value)])
}

fn signs_data() -> Vec<u8> {
    extension("2.5.29.15", true, &[0x03, 2, 7, 0x80])
}

fn extended_usage(usage: &str, is_critical: bool) -> Vec<u8> {
    extension("2.5.29.37", is_critical, &sequence(&[&oid(usage)]))
}

fn with_length(bytes: &[u8]) -> Vec<u8> {
    [&u16::try_from(bytes.len()).unwrap().to_be_bytes(), bytes].concat()
}
