//! The orders in which a gang's members are tried in one domain. Only members that are unlike get more than the first.

use std::cmp::Reverse;

use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use wasched_cluster::Object;

use super::fill::Fill;
use super::judge::Manner;
use super::members::Gang;
use crate::plan::Judges;

/// One way to order the members.
#[derive(Clone, Copy)]
struct Order {
    /// Those that earlier orders left out most often go first.
    is_by_refusals: bool,
    is_first_fit: bool,
}

/// What is tried after the queue's own order. In each, larger members go before smaller ones that are otherwise equal.
const FURTHER_ORDERS: [Order; 4] = [
    Order { is_by_refusals: true, is_first_fit: false },
    Order { is_by_refusals: true, is_first_fit: false },
    Order { is_by_refusals: false, is_first_fit: true },
    Order { is_by_refusals: true, is_first_fit: true },
];

/// How far the orders have got in one domain.
#[derive(Default)]
pub struct Orders {
    further_tried: usize,
    /// By member, how many fills have left it out.
    refusals: HashMap<usize, usize>,
}

impl Orders {
    /// The queue's order, with the required members first.
    pub fn first(gang: &Gang, required: &FixedBitSet) -> Fill {
        let mut order: Vec<usize> = (0..gang.members.len()).collect();
        order.sort_by_key(|&member| !required.contains(member));
        Fill::new(order, Manner { judges: Judges::All, is_first_fit: false })
    }

    /// The fill to try after one that has left members out, if another order could make a difference.
    pub fn after(&mut self, last: &Fill, gang: &Gang, required: &FixedBitSet) -> Option<Fill> {
        let refusal = last.refusals.first()?;
        if last.placed.iter().all(|placed| refusal.holds_for(placed.member)) && last.refusals.len() == 1
            || last.placed.is_empty()
        {
            return None;
        }
        let next = FURTHER_ORDERS.get(self.further_tried)?;
        self.further_tried += 1;
        last.refused.iter().for_each(|&member| *self.refusals.entry(member).or_default() += 1);
        let mut order = largest_first(gang, required);
        if next.is_by_refusals {
            order.sort_by_key(|member| (!required.contains(*member), Reverse(self.refusals.get(member).copied())));
        }
        Some(Fill::new(order, Manner { is_first_fit: next.is_first_fit, ..last.manner }))
    }
}

/// The required members and then the others, each by the greatest share that it has in any of the gang's requests.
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
