//! What the administrator requires of policies, and allows to tenants.

use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use wasched_engine::MAX_WEIGHT;
use wasched_manifests::{InputError, Origin, Problem, check_kinds, read_documents};
use wasched_sandbox::{Budget, CompileLimits};

use crate::object::{Declared, WrittenBudget, in_range, strictly};
use crate::oci::{is_host, is_repository};
use crate::signature::SigningKey;

/// The contents of `--policy-settings`. By default no signature is needed, and tenants get their ConfigMaps alone.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// If there are any, every component must be signed by one of them.
    pub(crate) signing_keys: Vec<SigningKey>,
    /// Hosts that are reached without TLS.
    pub(crate) plain_http: Vec<String>,
    pub(crate) tenants: Tenants,
}

#[derive(Clone, Debug)]
pub struct Tenants {
    /// Each a host, or a host and the start of its repositories' names.
    pub registries: Vec<String>,
    /// The hosts to which those registries may send us for tokens and blobs.
    pub redirect_hosts: Vec<String>,
    pub max_policies: u32,
    pub max_weight: u32,
    pub max_budget: Budget,
    pub max_compile_seconds: u32,
    pub time_share_percent: u32,
    pub kinds: Vec<String>,
    pub node_fields: Vec<String>,
}

impl Default for Tenants {
    fn default() -> Self {
        Self {
            registries: Vec::new(),
            redirect_hosts: Vec::new(),
            max_policies: 5,
            // As much as a spreading rule of the default profile, and less than its taints.
            max_weight: 2,
            // A simple loop over 5,000 nodes takes 61 million in Python, and 273 million in JavaScript.
            max_budget: Budget { fuel: 400_000_000, memory: 64 << 20 },
            max_compile_seconds: CompileLimits::default().cpu_time.as_secs() as u32,
            time_share_percent: 10,
            kinds: Vec::new(),
            node_fields: Vec::new(),
        }
    }
}

impl Settings {
    /// Reads a YAML or JSON file. An unknown field is an error.
    pub fn read(path: &Path) -> Result<Self, InputError> {
        match &read_documents(path)?[..] {
            // A file that a failed export left empty must not lift the need for signatures.
            [] => Err(Origin::file(&path.display().to_string()).error(Problem::new("is empty; {} gives the defaults"))),
            [only] if only.value.get("signingKeys").is_some_and(|keys| keys.is_null()) => {
                Err(only.origin.error(Problem::at("signingKeys", "has no value; [] requires no signatures")))
            }
            [only] => strictly(&only.value)
                .and_then(WrittenSettings::check)
                .map_err(|problem| Origin::file(&only.origin.file).error(problem)),
            [_, second, ..] => Err(second.origin.error(Problem::new("the settings must be a single document"))),
        }
    }

    /// The share of the scheduler's time, above 0 and at most 1, that one namespace's policies may use.
    pub fn time_share(&self) -> f64 {
        f64::from(self.tenants.time_share_percent) / 100.0
    }

    /// The most that a tenant's policy may ask for, and what it gets if it states no budget.
    pub fn tenant_budget(&self) -> Budget {
        self.tenants.max_budget
    }

    /// The kinds that a tenant's policy may ask to read.
    pub fn tenant_kinds(&self) -> &[String] {
        &self.tenants.kinds
    }

    /// What a tenant's policy may read of nodes, besides names, labels, taints and totals.
    pub fn tenant_node_fields(&self) -> &[String] {
        &self.tenants.node_fields
    }

    pub(crate) fn compile_limits(&self, policy: &Declared) -> CompileLimits {
        let (standard, for_tenants) = (CompileLimits::default(), self.tenants.max_compile_seconds.into());
        let cpu_time = if policy.id.namespace.is_some() { Duration::from_secs(for_tenants) } else { standard.cpu_time };
        CompileLimits { cpu_time, ..standard }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WrittenSettings {
    signing_keys: Vec<String>,
    #[serde(rename = "plainHTTP")]
    plain_http: Vec<String>,
    tenants: WrittenTenants,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WrittenTenants {
    registries: Vec<String>,
    redirect_hosts: Vec<String>,
    max_policies: Option<i64>,
    max_weight: Option<i64>,
    max_budget: WrittenBudget,
    max_compile_seconds: Option<i64>,
    time_share_percent: Option<i64>,
    kinds: Vec<String>,
    node_fields: Vec<String>,
}

const HOST: &str = "must be a lower-case host name with an optional port, such as registry.example.com:5000";

impl WrittenSettings {
    fn check(self) -> Result<Settings, Problem> {
        let key = |(index, pem): (usize, &String)| {
            SigningKey::from_pem(pem).map_err(|text| Problem::at(format!("signingKeys[{index}]"), text))
        };
        Ok(Settings {
            signing_keys: self.signing_keys.iter().enumerate().map(key).collect::<Result<_, _>>()?,
            plain_http: each("plainHTTP", self.plain_http, is_host, HOST)?,
            tenants: self.tenants.check().map_err(|problem| problem.within("tenants"))?,
        })
    }
}

impl WrittenTenants {
    fn check(self) -> Result<Tenants, Problem> {
        let standard = Tenants::default();
        let (seconds, percent) = (standard.max_compile_seconds, standard.time_share_percent);
        let number = |field, written: Option<i64>, standard, least, most| {
            written.map_or(Ok(standard), |number| in_range(field, number, least, most))
        };
        let is_registry = |text: &str| {
            text.split_once('/').map_or(is_host(text), |(host, prefix)| is_host(host) && is_repository(prefix))
        };
        let registry = "must be a host, or a host and a repository, such as registry.example.com/policies";
        let pointer = "must be a JSON Pointer, such as /spec/unschedulable";
        let (fuel, memory) = self.max_budget.check().map_err(|problem| problem.within("maxBudget"))?;
        check_kinds("kinds", &self.kinds)?;
        Ok(Tenants {
            registries: each("registries", self.registries, is_registry, registry)?,
            redirect_hosts: each("redirectHosts", self.redirect_hosts, is_host, HOST)?,
            max_policies: number("maxPolicies", self.max_policies, standard.max_policies, 0, 1000)?,
            max_weight: number("maxWeight", self.max_weight, standard.max_weight, 1, MAX_WEIGHT)?,
            max_budget: Budget {
                fuel: fuel.unwrap_or(standard.max_budget.fuel),
                memory: memory.unwrap_or(standard.max_budget.memory),
            },
            max_compile_seconds: number("maxCompileSeconds", self.max_compile_seconds, seconds, 1, 3600)?,
            time_share_percent: number("timeSharePercent", self.time_share_percent, percent, 1, 100)?,
            kinds: self.kinds,
            node_fields: each("nodeFields", self.node_fields, |text| text.starts_with('/'), pointer)?,
        })
    }
}

fn each(field: &str, list: Vec<String>, holds: impl Fn(&str) -> bool, text: &str) -> Result<Vec<String>, Problem> {
    match list.iter().position(|entry| !holds(entry)) {
        Some(index) => Err(Problem::invalid(format!("{field}[{index}]"), &*list[index], text)),
        None => Ok(list),
    }
}
