//! The existing volumes that could serve a waiting claim, and the nodes that reach each.

use serde::Deserialize;
use storage::{ClassNames, VOLUME, field_of, malformed};
use wasched_sdk::prelude::*;
use wasched_sdk::{LabelSelector, TextColumn};

use crate::bound::TERMS;
use crate::claims::{Claims, WaitingClaim};
use crate::topology::{Term, Topology};

/// What a claim asks of a volume, besides its class and size.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaimSpec {
    access_modes: Option<Vec<String>>,
    selector: Option<LabelSelector>,
    volume_mode: Option<String>,
    volume_attributes_class_name: Option<String>,
}

/// The existing volumes that could serve one claim.
pub struct Candidates {
    /// The objects that `ranked` indexes.
    pub volumes: Objects,
    /// The suitable rows of `volumes`, best first.
    pub ranked: Vec<u32>,
    /// Whether the one candidate is a volume whose `claimRef` names the claim.
    pub is_reserved: bool,
}

/// Finds a claim's candidates. A volume whose `claimRef` names the claim is the only candidate. Otherwise they are the
/// suitable `Available` volumes, smallest first.
///
/// `Available` volumes have the same rows for every claim, so two claims can tell that they want the same volume.
pub fn find(claims: &Claims, claim: &WaitingClaim, reserved_is_taken: bool) -> Result<Candidates> {
    let spec: ClaimSpec = field_of(&claims.all.objects, claim.row, "/spec")?.unwrap_or_default();
    if !reserved_is_taken {
        let volumes = Objects::find(VOLUME, "/spec/claimRef/name", claim.name);
        if let Some(row) = reserved(&volumes, claims, claim, &spec) {
            return Ok(Candidates { volumes, ranked: vec![row], is_reserved: true });
        }
    }

    let volumes = Objects::find(VOLUME, "/status/phase", "Available");
    let mut rows = suitable(&volumes, claim, &spec);
    if !rows.is_empty() {
        // Every `claimRef` is distinct, and so costly to read. Its namespace is cheap, and rules out most volumes that
        // have one.
        keep(&mut rows, &volumes.text("/spec/claimRef/namespace"), |namespace| namespace.is_none());
        let unclaimed = volumes.select(&rows).text("/spec/claimRef").rows_where(Option::is_none);
        rows = unclaimed.into_iter().map(|at| rows[at as usize]).collect();
        let wanted = spec.access_modes.unwrap_or_default();
        keep(&mut rows, &volumes.text("/spec/accessModes"), |modes| {
            let modes: Vec<&str> = modes.and_then(|modes| serde_json::from_str(modes).ok()).unwrap_or_default();
            wanted.iter().all(|mode| modes.contains(&mode.as_str()))
        });
        for requirement in spec.selector.unwrap_or_default().into_requirements() {
            keep(&mut rows, &volumes.label(&requirement.key), |value| requirement.admits(value));
        }
    }
    Ok(Candidates { volumes, ranked: rows, is_reserved: false })
}

/// The first suitable volume whose `claimRef` names the claim.
fn reserved(volumes: &Objects, claims: &Claims, claim: &WaitingClaim, spec: &ClaimSpec) -> Option<u32> {
    let mut rows = suitable(volumes, claim, spec);
    if rows.is_empty() {
        return None;
    }
    let uids = claims.all.objects.text("/metadata/uid");
    keep(&mut rows, &volumes.text("/spec/claimRef/namespace"), |namespace| namespace == Some(&claims.all.namespace));
    keep(&mut rows, &volumes.text("/spec/claimRef/uid"), |uid| {
        matches!(uid, None | Some("")) || uid == uids.text(claim.row)
    });
    rows.first().copied()
}

/// The volumes with the claim's class, mode and size, smallest first and then by name. These tests also apply to a
/// volume whose `claimRef` names the claim.
fn suitable(volumes: &Objects, claim: &WaitingClaim, spec: &ClaimSpec) -> Vec<u32> {
    if volumes.is_empty() {
        return Vec::new();
    }
    let mut rows = ClassNames::of(volumes).rows_of(&claim.class);
    if rows.is_empty() {
        return rows;
    }
    let mode = spec.volume_mode.as_deref().unwrap_or("Filesystem");
    keep(&mut rows, &volumes.text("/spec/volumeMode"), |offered| offered.unwrap_or("Filesystem") == mode);
    let attributes = spec.volume_attributes_class_name.as_deref().unwrap_or_default();
    keep(&mut rows, &volumes.text("/spec/volumeAttributesClassName"), |offered| {
        offered.unwrap_or_default() == attributes
    });
    keep(&mut rows, &volumes.text("/metadata/deletionTimestamp"), |time| time.is_none());
    let sizes = volumes.quantity("/spec/capacity/storage");
    rows.retain(|&row| sizes[row as usize].unwrap_or(0) >= claim.size.unwrap_or(0));
    rows.sort_by_key(|&row| sizes[row as usize]);
    rows
}

/// Keeps the rows whose value passes `test`, which is called once for each distinct value.
fn keep(rows: &mut Vec<u32>, column: &TextColumn, mut test: impl FnMut(Option<&str>) -> bool) {
    let passes: Vec<bool> = column.values().iter().map(|value| test(value.as_deref())).collect();
    if passes.contains(&false) {
        rows.retain(|&row| passes[column.index()[row as usize] as usize]);
    }
}

/// Calls `visit` with each candidate volume, best first, and the rows of the nodes that reach it.
///
/// Of volumes with the same affinity, only the first `depth` are visited, since no node would need more.
pub fn for_each_reach(
    candidates: &Candidates,
    depth: usize,
    topology: &mut Topology,
    mut visit: impl FnMut(u32, &[u32]),
) -> Result {
    let volumes = candidates.volumes.select(&candidates.ranked);
    // Nearly every affinity is one term that is also a label selector. The host matches those, so their text is never
    // read.
    let is_selector = volumes.text(&[TERMS, "/*/matchExpressions/*/operator"].concat()).map(|operators| {
        let one_term =
            operators.as_deref().and_then(|operators| serde_json::from_str::<[Vec<&str>; 1]>(operators).ok());
        one_term.is_some_and(|[operators]| !operators.iter().any(|&operator| matches!(operator, "Gt" | "Lt")))
    });
    let selections = topology.nodes.selected_by(&volumes, &[TERMS, "/0"].concat());
    let mut selector_visits = vec![0; selections.ends.len()];

    let others = volumes.select(&is_selector.rows_where(|is_selector| !is_selector));
    let affinities = others.text(TERMS);
    let mut other = 0;
    let mut known: Vec<(usize, Vec<u32>)> = vec![Default::default(); affinities.values().len()];

    for (at, &volume) in candidates.ranked.iter().enumerate() {
        let (visits, rows) = if *is_selector.get(at) {
            (&mut selector_visits[selections.index[at] as usize], selections.of(at))
        } else {
            let (visits, rows) = &mut known[affinities.index()[other] as usize];
            if *visits == 0 {
                let terms = affinities.text(other).map(serde_json::from_str::<Vec<Term>>).transpose();
                *rows = match terms.map_err(|error| malformed(&others, other, TERMS, &error))? {
                    Some(terms) => topology.matching_any(&terms),
                    None => topology.every_row(),
                };
            }
            other += 1;
            (visits, rows.as_slice())
        };
        *visits += 1;
        if *visits <= depth {
            visit(volume, rows);
        }
    }
    Ok(())
}
