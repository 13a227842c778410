//! Refuses kustomizations and Helm charts. Their files are not what would be applied, so reading them would give a
//! wrong answer.

use std::path::Path;

use serde_json::Value;

use crate::error::{InputError, Origin, Problem};
use crate::kinds;
use crate::values::text;

const KUSTOMIZATION_FILES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const CHART_FILE: &str = "Chart.yaml";

/// Refuses a file that is itself a kustomization or a chart's description.
pub(crate) fn check_file(file: &Path) -> Result<(), InputError> {
    let directory = file.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."));
    let problem = match file.file_name().and_then(|name| name.to_str()) {
        Some(name) if KUSTOMIZATION_FILES.contains(&name) => kustomization(&directory.display().to_string()),
        Some(CHART_FILE) => Problem::new(format!(
            "this is a Helm chart; render it with `helm template {}`, and pipe that to `-f -`",
            directory.display()
        )),
        _ => return Ok(()),
    };
    Err(Origin::file(&file.display().to_string()).error(problem))
}

/// Refuses a directory that is a kustomization or a chart.
pub(crate) fn check_directory(directory: &Path) -> Result<(), InputError> {
    let files = KUSTOMIZATION_FILES.into_iter().chain([CHART_FILE]).map(|name| directory.join(name));
    files.filter(|file| file.is_file()).try_for_each(|file| check_file(&file))
}

/// Refuses a kustomization that came under another name, or from standard input.
pub(crate) fn check_document(document: &Value) -> Result<(), Problem> {
    let is_kustomization = match document["apiVersion"].as_str() {
        Some(api_version) => kinds::group(api_version) == "kustomize.config.k8s.io",
        None => text(&document["kind"]) == "Kustomization",
    };
    if is_kustomization { Err(kustomization("DIRECTORY")) } else { Ok(()) }
}

fn kustomization(directory: &str) -> Problem {
    Problem::new(format!(
        "this is a kustomization; render it with `kubectl kustomize {directory}` or an overlay of it, and pipe that to `-f -`"
    ))
}
