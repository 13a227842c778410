//! Reads the pods that are on hosts. A malformed annotation on a resident counts as absent.

use wasched_sdk::prelude::*;
use wasched_sdk::{Column, TextColumn};

use crate::keys;
use crate::values::{self, Parsed};

/// Some residents, each with the row of its host.
pub struct Residents {
    pub pods: Objects,
    pub hosts: Vec<u32>,
}

impl Residents {
    /// The residents of `nodes` that match a query. `narrow` adds the query's conditions.
    pub fn on(nodes: &Nodes, narrow: impl FnOnce(&PodQuery)) -> Self {
        let query = PodQuery::new(&[]);
        narrow(&query);
        let pods = nodes.residents(&query);
        Self { hosts: pods.parents(), pods }
    }

    /// The residents that have an annotation.
    pub fn with(nodes: &Nodes, key: &str) -> Self {
        Self::on(nodes, |query| query.with_annotation(key, true))
    }

    /// As [`on`](Self::on), but only guests. The pods that name a hypervisor and KubeVirt's launchers need a query
    /// each, so there are up to two sets.
    pub fn guests(nodes: &Nodes, narrow: impl Fn(&PodQuery)) -> Vec<Self> {
        let mut named = Self::on(nodes, |query| {
            query.with_annotation(keys::HYPERVISOR, true);
            narrow(query);
        });
        let hypervisors = named.parse(keys::HYPERVISOR, values::word);
        if hypervisors.values().contains(&None) {
            let kvm = named.pods.request(keys::KVM_DEVICE);
            named = named.filter(|row| hypervisors.get(row).is_some() || kvm[row] > 0);
        }
        let launchers = Self::on(nodes, |query| {
            query.requesting(keys::KVM_DEVICE);
            query.with_annotation(keys::HYPERVISOR, false);
            narrow(query);
        });
        [named, launchers].into_iter().filter(|guests| !guests.is_empty()).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.hosts.is_empty()
    }

    pub fn select(&self, rows: &[u32]) -> Self {
        Self { pods: self.pods.select(rows), hosts: rows.iter().map(|&row| self.hosts[row as usize]).collect() }
    }

    pub fn filter(&self, keep: impl Fn(usize) -> bool) -> Self {
        self.select(&(0..self.hosts.len() as u32).filter(|&row| keep(row as usize)).collect::<Vec<_>>())
    }

    /// Reads an annotation once per distinct value.
    pub fn parse<T>(&self, key: &str, parse: impl Fn(&str) -> Parsed<T>) -> Column<Option<T>> {
        self.pods.annotation(key).map(|text| parse(text.as_deref()?).ok())
    }

    pub fn namespaces(&self) -> TextColumn {
        self.pods.text("/metadata/namespace")
    }

    /// Each resident's host, with its value in `column`.
    pub fn by_host<'a, T>(&'a self, column: &'a Column<T>) -> impl Iterator<Item = (usize, &'a T)> {
        self.hosts.iter().map(|&host| host as usize).zip(column.iter())
    }
}
