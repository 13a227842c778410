//! The orders in which a gang's members are tried in one domain. There are up to five, but only one if all members are
//! equivalent.

use std::cmp::Reverse;

use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use wasched_cluster::Object;

use super::context::Strategy;
use super::fill::Fill;
use super::members::Gang;
use crate::plan::PolicySelection;

/// One way to order the members.
#[derive(Clone, Copy)]
struct Order {
    /// The members that earlier orders left out most often go first.
    is_by_rejections: bool,
    is_first_fit: bool,
}

/// The orders that are tried after the queue's own. In each, larger members go before smaller ones that are otherwise
/// equal.
const FURTHER_ORDERS: [Order; 4] = [
    Order { is_by_rejections: true, is_first_fit: false },
    Order { is_by_rejections: true, is_first_fit: false },
    Order { is_by_rejections: false, is_first_fit: true },
    Order { is_by_rejections: true, is_first_fit: true },
];

/// The orders that have been tried in one domain.
#[derive(Default)]
pub struct Orders {
    further_tried: usize,
    /// For each member, how many fills have left it out.
    rejections: HashMap<usize, usize>,
}

impl Orders {
    /// The queue's order, with the required members first.
    pub fn first(gang: &Gang, required: &FixedBitSet) -> Fill {
        let mut order: Vec<usize> = (0..gang.members.len()).collect();
        order.sort_by_key(|&member| !required.contains(member));
        Fill::new(order, Strategy { selection: PolicySelection::All, is_first_fit: false })
    }

    /// The fill to try after one that has left members out, if another order could make a difference.
    pub fn after(&mut self, last: &Fill, gang: &Gang, required: &FixedBitSet) -> Option<Fill> {
        let rejection = last.rejections.first()?;
        let are_all_alike =
            last.placed.iter().all(|placed| rejection.holds_for(placed.member)) && last.rejections.len() == 1;
        if are_all_alike || last.placed.is_empty() {
            return None;
        }
        let next = FURTHER_ORDERS.get(self.further_tried)?;
        self.further_tried += 1;
        last.rejected.iter().for_each(|&member| *self.rejections.entry(member).or_default() += 1);
        let mut order = largest_first(gang, required);
        if next.is_by_rejections {
            order.sort_by_key(|member| (!required.contains(*member), Reverse(self.rejections.get(member).copied())));
        }
        Some(Fill::new(order, Strategy { is_first_fit: next.is_first_fit, ..last.strategy }))
    }
}

/// The required members and then the others, each largest first. A member's size is its greatest share of the gang's
/// total request for any resource.
pub fn largest_first(gang: &Gang, required: &FixedBitSet) -> Vec<usize> {
    let mut totals = HashMap::<&str, f64>::default();
    for (resource, amount) in gang.members.iter().flat_map(|member| member.pod().requests.iter()) {
        *totals.entry(resource).or_default() += amount as f64;
    }
    let size = |member: &Object| {
        let shares = member.pod().requests.iter().map(|(resource, amount)| amount as f64 / totals[resource].max(1.0));
        shares.fold(0.0, f64::max)
    };
    let sizes: Vec<f64> = gang.members.iter().map(|member| size(member)).collect();
    let mut order: Vec<usize> = (0..sizes.len()).collect();
    order.sort_by(|&left, &right| sizes[right].total_cmp(&sizes[left]));
    order.sort_by_key(|&member| !required.contains(member));
    order
}
