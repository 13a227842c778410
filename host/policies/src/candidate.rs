//! Turns a policy's `spec.candidate` into a whole policy, which is then loaded like the stable version.

use serde_json::{Map, Value};
use wasched_engine::Share;
use wasched_manifests::Problem;

use crate::field::Field;
use crate::object::Declared;
use crate::problems::Problems;

/// Tells a policy's stable version from its candidate. The stable version sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Stable,
    Candidate,
}

/// The fields that a candidate may have of its own.
const OWN_FIELDS: [&str; 3] = ["source", "digest", "args"];

/// The policy as it would be with its candidate promoted, and the candidate's share. `None` if it has no candidate.
pub fn read_candidate(declared: &Declared) -> Option<Result<(Declared, Share), Problem>> {
    let written = Field::root(&declared.body).get("spec").get("candidate");
    written.is_given().then(|| promoted(declared, &written))
}

fn promoted(declared: &Declared, written: &Field) -> Result<(Declared, Share), Problem> {
    let mut problems = Problems::default();
    written.check_keys(&[&OWN_FIELDS[..], &["percent"]].concat(), &mut problems);
    let source: Option<String> = written.get("source").optional(&mut problems);
    let digest: Option<String> = written.get("digest").optional(&mut problems);
    let args: Option<Map<String, Value>> = written.get("args").optional(&mut problems);
    let percent = written.get("percent").number(0, 100, &mut problems).unwrap_or(0);
    problems.finish()?;

    let mut promoted = declared.stable();
    let spec = promoted.body["spec"].as_object_mut().expect("it has a candidate");
    if let Some(source) = source.filter(|source| spec.get("source").is_none_or(|own| own != source)) {
        // `digest` and `pullSecret` belong to the stable source. Only another OCI source inherits the secret.
        spec.remove("digest");
        if !source.starts_with("oci://") {
            spec.remove("pullSecret");
        }
        spec.insert("source".into(), source.into());
    }
    spec.extend(digest.map(|digest| ("digest".into(), digest.into())));
    spec.extend(args.map(|args| ("args".into(), args.into())));
    Ok((promoted, Share(percent as u8)))
}

/// Rewrites a problem of the promoted candidate so that it names the fields under `spec.candidate`.
pub fn of_candidate(problem: &Problem) -> Problem {
    // Several problems are sentences of one text, each of which starts with its field.
    let mut text = format!(" Also {problem}");
    for field in OWN_FIELDS {
        text = text.replace(&format!(" Also spec.{field}"), &format!(" Also spec.candidate.{field}"));
    }
    let text = text.split_off(" Also ".len());
    if text.starts_with("spec.candidate.") { Problem::new(text) } else { Problem::at("spec.candidate", text) }
}
