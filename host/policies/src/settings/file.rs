//! Parses the settings file. A namespace inherits omitted fields from `tenants`, and `tenants` from the defaults.
//!
//! A list replaces the inherited one, whereas `fuel` and `memory` are inherited separately.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;
use wasched_cluster::syntax::is_name;
use wasched_engine::MAX_WEIGHT;
use wasched_manifests::Problem;
use wasched_sandbox::Budget;

use super::signers::{self, SignerReader};
use super::{Resolved, Settings, Tenant, TenantLimits};
use crate::field::Field;
use crate::oci::{is_host, is_repository};
use crate::problems::Problems;
use crate::spec::read_budget;

const TOP_FIELDS: [&str; 6] = ["signingKeys", "signingIdentities", "trustedRoot", "plainHTTP", "tenants", "namespaces"];
const LIMIT_FIELDS: [&str; 8] = [
    "registries",
    "redirectHosts",
    "maxPolicies",
    "maxWeight",
    "maxBudget",
    "maxCompileSeconds",
    "kinds",
    "nodeFields",
];
const TIME_SHARE: &str = "timeSharePercent";
const HOST: &str = "must be a lower-case host name with an optional port, such as registry.example.com:5000";
/// Kubernetes' limit on a namespace's name.
const MAX_NAMESPACE_BYTES: usize = 63;

pub fn read(document: &Value) -> Result<Settings, Problem> {
    let mut problems = Problems::default();
    let top = Field::root(document);
    top.check_keys(&TOP_FIELDS, &mut problems);
    let reader = SignerReader::new(&top, &mut problems);
    let signers = reader.read_top(&top, &mut problems);
    let plain_http = top.get("plainHTTP").strings(is_host, HOST, &mut problems);

    let section = top.get("tenants");
    if section.is_given() {
        check_keys(&section, &mut problems);
    }
    let time_share_percent = section.get(TIME_SHARE).number(1, 100, &mut problems);
    let tenants = Tenant {
        limits: read_limits(&section, &TenantLimits::default(), &mut problems),
        signers: reader.read_section(&section, &signers, &mut problems),
    };

    // A template that yields nothing here would drop the signers of every namespace.
    if document.get("namespaces").is_some_and(Value::is_null) {
        problems.add(Problem::at("namespaces", "has no value; {} gives no namespace settings of its own"));
    }
    let mut namespaces = BTreeMap::new();
    for (name, section) in top.get("namespaces").entries(&mut problems) {
        check_namespace(name, &section, &mut problems);
        let limits = read_limits(&section, &tenants.limits, &mut problems);
        let signers = reader.read_section(&section, &tenants.signers, &mut problems);
        namespaces.insert(name.to_owned(), Tenant { limits, signers });
    }
    problems.finish()?;

    let has_tenant_signers = namespaces.values().chain([&tenants]).any(|tenant| tenant.signers.are_required());
    if top.get("trustedRoot").is_given() && !signers.are_required() && !has_tenant_signers {
        return Err(Problem::at("trustedRoot", "alone requires no signatures; list signingIdentities, or remove it"));
    }
    let time_share_percent = time_share_percent.unwrap_or(Resolved::default().time_share_percent);
    Ok(Settings(Arc::new(Resolved { signers, plain_http, time_share_percent, tenants, namespaces })))
}

fn check_keys(section: &Field<'_>, problems: &mut Problems) {
    section.check_keys(&[&LIMIT_FIELDS[..], &signers::SECTION_FIELDS, &[TIME_SHARE]].concat(), problems);
}

/// Checks one entry of `namespaces`. An impossible name is an error, since the intended namespace would silently get
/// the settings of `tenants`, which may be laxer.
fn check_namespace(name: &str, section: &Field<'_>, problems: &mut Problems) {
    if !is_name(name) || name.contains('.') || name.len() > MAX_NAMESPACE_BYTES {
        let rule = format!("a namespace's name has at most {MAX_NAMESPACE_BYTES} lower-case letters, digits and '-'");
        problems.add(Problem::invalid("namespaces", name, rule));
    }
    check_keys(section, problems);
    if section.value.get(TIME_SHARE).is_some() {
        problems.add(section.get(TIME_SHARE).problem("is the same for all namespaces; set it under tenants"));
    }
    for field in LIMIT_FIELDS.into_iter().filter(|field| section.value.get(field).is_some_and(Value::is_null)) {
        problems.add(section.get(field).problem("has no value; leave it out to get that of tenants"));
    }
}

fn read_limits(section: &Field<'_>, inherited: &TenantLimits, problems: &mut Problems) -> TenantLimits {
    let given = |name: &str| Some(section.get(name)).filter(Field::is_given);
    let mut limits = inherited.clone();
    if let Some(field) = given("registries") {
        let rule = "must be a host, or a host and a repository, such as registry.example.com/policies";
        limits.registries = field.strings(is_registry, rule, problems);
    }
    if let Some(field) = given("redirectHosts") {
        limits.redirect_hosts = field.strings(is_host, HOST, problems);
    }
    if let Some(field) = given("kinds") {
        limits.kinds = field.kinds(problems).into_iter().map(|(_, kind)| kind).collect();
    }
    if let Some(field) = given("nodeFields") {
        let rule = "must be a JSON Pointer, such as /spec/unschedulable";
        limits.node_fields = field.strings(|text| text.starts_with('/'), rule, problems);
    }
    let (fuel, memory) = read_budget(&section.get("maxBudget"), problems);
    let mut number = |name: &str, min, max| section.get(name).number(min, max, problems);
    TenantLimits {
        max_budget: Budget {
            fuel: fuel.unwrap_or(inherited.max_budget.fuel),
            memory: memory.unwrap_or(inherited.max_budget.memory),
        },
        max_policies: number("maxPolicies", 0, 1000).unwrap_or(inherited.max_policies),
        max_weight: number("maxWeight", 1, MAX_WEIGHT).unwrap_or(inherited.max_weight),
        max_compile_seconds: number("maxCompileSeconds", 1, 3600).unwrap_or(inherited.max_compile_seconds),
        ..limits
    }
}

fn is_registry(text: &str) -> bool {
    text.split_once('/').map_or(is_host(text), |(host, prefix)| is_host(host) && is_repository(prefix))
}
