//! Words the detail for a node that is short of devices: which request is unmet, and what ruled each device out.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::allocator::{Allocator, STEPS_PER_NODE};
use crate::candidates::{Candidate, Unfit};
use crate::demand::Claim;
use crate::needs::Needs;
use crate::pool::Pool;
use crate::search::{AlternativeCandidates, RequestCandidates, Search};

/// The most bytes of an expression that a detail quotes.
const MAX_QUOTED: usize = 120;

pub fn diagnose(needs: &Needs, allocator: &Allocator, row: usize) -> String {
    let pools = allocator.context.inventory.pools_on(row);
    let Ok(choices) = allocator.choices(&pools) else { return String::new() };
    let describe = |choice: &RequestCandidates| {
        let claim = &allocator.demand.claims[choice.claim];
        let offers = choice.options.iter().map(|offer| describe_offer(allocator, &pools, claim, offer));
        format!("{}, {}", needs.title(claim.index), Vec::from_iter(offers).join("; "))
    };
    let is_short =
        |choice: &&RequestCandidates| choice.options.iter().all(|offer| offer.candidates.len() < offer.needed);
    let mut parts = match choices.iter().find(is_short) {
        Some(short) => vec![describe(short)],
        None => {
            let cause = constraint_in_the_way(needs, allocator, &choices);
            let cause = cause.unwrap_or_else(|| "the devices that are free do not suffice together".to_owned());
            [cause].into_iter().chain(choices.iter().map(describe)).collect()
        }
    };
    for pool in pools.iter().filter(|pool| !allocator.is_usable(pool)) {
        parts.push(match pool.layout.defect.as_ref().filter(|_| !pool.is_incomplete) {
            Some(defect) => format!("pool {} is invalid: {defect}", pool.id()),
            None => format!("pool {} is being updated", pool.id()),
        });
    }
    parts.join("; ")
}

/// The first constraint without which the pod would fit.
fn constraint_in_the_way<'d, 'a>(
    needs: &Needs,
    allocator: &Allocator<'d, 'a>,
    choices: &[RequestCandidates<'d, 'a>],
) -> Option<String> {
    for (position, claim) in allocator.demand.claims.iter().enumerate() {
        for (index, constraint) in claim.constraints.iter().enumerate() {
            let mut search = Search::new(allocator.demand, choices, STEPS_PER_NODE);
            search.without = Some((position, index));
            if let Ok(Some(_)) = search.run() {
                let kind = if constraint.is_distinct { "distinctAttribute" } else { "matchAttribute" };
                let title = needs.title(claim.index);
                return Some(format!("{title}: constraint #{index} ({kind} {}) cannot be met", constraint.attribute));
            }
        }
    }
    None
}

/// Such as `request gpus needs 2: of 8 device(s), 3 matching and 1 free (5 ruled out by selector #0 ..., 2 in use)`.
fn describe_offer<'a>(
    allocator: &Allocator<'_, 'a>,
    pools: &[Rc<Pool<'a>>],
    claim: &Claim,
    offer: &AlternativeCandidates,
) -> String {
    let alternative = offer.alternative;
    let mut by_selector = BTreeMap::<usize, usize>::new();
    let mut others = BTreeMap::<String, usize>::new();
    let mut total = 0;
    let mut free = 0;
    let mut too_small = 0;
    for pool in pools.iter().filter(|pool| allocator.is_usable(pool)) {
        for &device in &pool.devices {
            total += 1;
            let mut count_as = |what: String| *others.entry(what).or_default() += 1;
            match Candidate::judge(pool, device, (claim, alternative), allocator.context.rules) {
                Ok(_) => free += 1,
                Err(Unfit::Selector(position)) => *by_selector.entry(position).or_default() += 1,
                Err(Unfit::TooSmall) => too_small += 1,
                Err(Unfit::Unsupported) => count_as("with a feature that is not supported".into()),
                Err(Unfit::InUse) => count_as("in use".into()),
                Err(Unfit::Exhausted) => count_as("with too little capacity left".into()),
                Err(Unfit::Overlapped) => count_as("overlapping partitions that are in use".into()),
                Err(Unfit::Tainted(taint)) => count_as(format!("with taint {}:{}", taint.key, taint.effect)),
            }
        }
    }
    let needed = alternative.count().map_or("all that match".to_owned(), |count| count.to_string());
    let head = format!("request {} needs {needed}", alternative.name);
    if total == 0 {
        return format!("{head}, and the node has no devices");
    }
    let matching = total - too_small - by_selector.values().sum::<usize>();
    let selectors = by_selector.into_iter().map(|(position, count)| {
        let expression = alternative.selectors().nth(position).map_or("", |selector| &selector.expression);
        let line = Vec::from_iter(expression.split_whitespace()).join(" ");
        let quoted = &line[..line.floor_char_boundary(MAX_QUOTED)];
        let ellipsis = if quoted.len() < line.len() { "..." } else { "" };
        format!("{count} ruled out by {} `{quoted}{ellipsis}`", alternative.selector_name(position))
    });
    let too_small = (too_small > 0).then(|| format!("{too_small} without the requested capacity"));
    let causes = selectors.chain(too_small).chain(others.into_iter().map(|(what, count)| format!("{count} {what}")));
    let causes = Some(Vec::from_iter(causes).join(", ")).filter(|causes| !causes.is_empty());
    let causes = causes.map(|causes| format!(" ({causes})")).unwrap_or_default();
    format!("{head}: of {total} device(s), {matching} matching and {free} free{causes}")
}
