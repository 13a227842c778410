//! Parses the signers in the settings, at three levels: the top, `tenants`, and each namespace.
//!
//! Each level inherits omitted lists from the level above, `signingKeys` and `signingIdentities` separately. Below the
//! top, an empty list never lifts the need for signatures: only `allowUnsigned: true` does.

use std::sync::Arc;

use serde_json::Value;

use crate::field::Field;
use crate::problems::Problems;
use crate::signature::{Identity, Signers, SigningKey, Subject, TrustedRoot};

pub const SECTION_FIELDS: [&str; 3] = ["signingKeys", "signingIdentities", "allowUnsigned"];

pub struct SignerReader {
    /// `None` if `trustedRoot` is absent or invalid.
    root: Option<Arc<TrustedRoot>>,
    is_root_written: bool,
}

impl SignerReader {
    /// `top` is the whole file.
    pub fn new(top: &Field<'_>, problems: &mut Problems) -> Self {
        let written = top.value.get("trustedRoot");
        let read = |value| TrustedRoot::read(value).map_err(|text| top.get("trustedRoot").problem(text));
        let root = written.and_then(|value| problems.ok(read(value))).map(Arc::new);
        Self { root, is_root_written: written.is_some() }
    }

    pub fn read_top(&self, top: &Field<'_>, problems: &mut Problems) -> Signers {
        for name in without_value(top, &["signingKeys", "signingIdentities"]) {
            problems.add(top.get(name).problem("has no value; [] requires no signatures"));
        }
        self.read_lists(top, &Signers::default(), problems)
    }

    /// Reads the signers of `tenants` or of one namespace.
    pub fn read_section(&self, section: &Field<'_>, inherited: &Signers, problems: &mut Problems) -> Signers {
        let earlier_problems = problems.count();
        for name in without_value(section, &SECTION_FIELDS) {
            problems.add(section.get(name).problem("has no value; give it one, or leave it out"));
        }
        let switch = section.get("allowUnsigned");
        let allow_unsigned = switch.optional::<bool>(problems);
        let none = Signers::default();
        let signers = self.read_lists(section, if allow_unsigned == Some(true) { &none } else { inherited }, problems);
        // The lists may be empty only because their entries are invalid, which is already reported.
        if problems.count() > earlier_problems {
            return signers;
        }
        let has_lists = section.get("signingKeys").is_given() || section.get("signingIdentities").is_given();
        match (allow_unsigned, signers.are_required()) {
            (Some(true), true) => problems.add(switch.invalid("contradicts the signers that are listed beside it")),
            (Some(false), false) if earlier_problems == 0 => {
                problems.add(switch.invalid("needs signingKeys or signingIdentities"));
            }
            (None, false) if has_lists => {
                problems.add(section.problem("leaves no signer; to require no signatures, say allowUnsigned: true"));
            }
            _ => {}
        }
        signers
    }

    fn read_lists(&self, section: &Field<'_>, inherited: &Signers, problems: &mut Problems) -> Signers {
        let mut signers = inherited.clone();
        let keys = section.get("signingKeys");
        if keys.is_given() {
            signers.keys = keys.items(problems).iter().filter_map(|item| read_key(item, problems)).collect();
        }
        let identities = section.get("signingIdentities");
        if identities.is_given() {
            let items = identities.items(problems);
            if !items.is_empty() && !self.is_root_written {
                problems.add(identities.problem("needs trustedRoot, the text of Sigstore's trusted_root.json"));
            }
            signers.identities = items.iter().filter_map(|item| read_identity(item, problems)).collect();
            signers.root = self.root.clone().filter(|_| !items.is_empty());
        }
        signers
    }
}

/// The fields that are written as null, as a template leaves them when its variable is not set.
fn without_value<'a>(section: &Field<'_>, names: &[&'a str]) -> Vec<&'a str> {
    names.iter().copied().filter(|name| section.value.get(name).is_some_and(Value::is_null)).collect()
}

fn read_key(item: &Field<'_>, problems: &mut Problems) -> Option<SigningKey> {
    let pem: String = item.required(problems)?;
    problems.ok(SigningKey::from_pem(&pem).map_err(|text| item.problem(text)))
}

fn read_identity(item: &Field<'_>, problems: &mut Problems) -> Option<Identity> {
    item.check_keys(&["issuer", "identity", "identityRegexp"], problems);
    item.value.as_object()?;
    let issuer = read_text(&item.get("issuer"), problems);
    let exact = item.get("identity");
    let pattern = item.get("identityRegexp");
    let subject = match (exact.is_given(), pattern.is_given()) {
        (true, false) => Subject::Exact(read_text(&exact, problems)?),
        (false, true) => {
            let text = read_text(&pattern, problems)?;
            problems.ok(Subject::pattern(&text).map_err(|text| pattern.invalid(text)))?
        }
        _ => {
            problems.add(item.problem("must have either identity or identityRegexp"));
            return None;
        }
    };
    Some(Identity { issuer: issuer?, subject })
}

fn read_text(field: &Field<'_>, problems: &mut Problems) -> Option<String> {
    if !field.is_given() || field.value == "" {
        problems.add(field.problem("must have a value"));
        return None;
    }
    field.required(problems)
}
