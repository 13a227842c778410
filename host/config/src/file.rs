//! The fields of a KubeSchedulerConfiguration, version v1.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct File {
    #[serde(rename = "apiVersion")]
    _api_version: IgnoredAny,
    #[serde(rename = "kind")]
    _kind: IgnoredAny,
    pub profiles: Vec<Profile>,
    pub percentage_of_nodes_to_score: Option<i32>,
    pub extenders: Vec<Map<String, Value>>,
    parallelism: Option<IgnoredAny>,
    leader_election: Option<IgnoredAny>,
    client_connection: Option<IgnoredAny>,
    enable_profiling: Option<IgnoredAny>,
    enable_contention_profiling: Option<IgnoredAny>,
    pod_initial_backoff_seconds: Option<IgnoredAny>,
    pod_max_backoff_seconds: Option<IgnoredAny>,
    delay_cache_until_active: Option<IgnoredAny>,
}

impl File {
    /// The names of the file's settings that configure kube-scheduler's process rather than its decisions.
    pub fn process_settings(&self) -> impl Iterator<Item = &'static str> {
        [
            ("parallelism", self.parallelism),
            ("leaderElection", self.leader_election),
            ("clientConnection", self.client_connection),
            ("enableProfiling", self.enable_profiling),
            ("enableContentionProfiling", self.enable_contention_profiling),
            ("podInitialBackoffSeconds", self.pod_initial_backoff_seconds),
            ("podMaxBackoffSeconds", self.pod_max_backoff_seconds),
            ("delayCacheUntilActive", self.delay_cache_until_active),
        ]
        .into_iter()
        .filter_map(|(name, value)| value.map(|_| name))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Profile {
    pub scheduler_name: Option<String>,
    pub percentage_of_nodes_to_score: Option<i32>,
    pub plugins: Plugins,
    pub plugin_config: Vec<PluginConfig>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Plugins {
    pub multi_point: PluginSet,
    pub pre_enqueue: PluginSet,
    pub queue_sort: PluginSet,
    pub pre_filter: PluginSet,
    pub filter: PluginSet,
    pub post_filter: PluginSet,
    pub pre_score: PluginSet,
    pub score: PluginSet,
    pub reserve: PluginSet,
    pub permit: PluginSet,
    pub pre_bind: PluginSet,
    pub bind: PluginSet,
    pub post_bind: PluginSet,
    pub placement_generate: PluginSet,
    pub placement_score: PluginSet,
    pub pod_group_post_filter: PluginSet,
}

impl Plugins {
    /// Every extension point, with its name in the file.
    pub fn points(&self) -> [(&'static str, &PluginSet); 16] {
        [
            ("multiPoint", &self.multi_point),
            ("preEnqueue", &self.pre_enqueue),
            ("queueSort", &self.queue_sort),
            ("preFilter", &self.pre_filter),
            ("filter", &self.filter),
            ("postFilter", &self.post_filter),
            ("preScore", &self.pre_score),
            ("score", &self.score),
            ("reserve", &self.reserve),
            ("permit", &self.permit),
            ("preBind", &self.pre_bind),
            ("bind", &self.bind),
            ("postBind", &self.post_bind),
            ("placementGenerate", &self.placement_generate),
            ("placementScore", &self.placement_score),
            ("podGroupPostFilter", &self.pod_group_post_filter),
        ]
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct PluginSet {
    pub enabled: Vec<Plugin>,
    pub disabled: Vec<Plugin>,
}

impl PluginSet {
    pub fn enabled(&self, name: &str) -> Option<&Plugin> {
        self.enabled.iter().find(|plugin| plugin.name == name)
    }

    pub fn disables(&self, name: &str) -> bool {
        self.disabled.iter().any(|plugin| plugin.name == name || plugin.name == "*")
    }
}

#[derive(Clone, Deserialize)]
pub(crate) struct Plugin {
    pub name: String,
    #[serde(default)]
    pub weight: i32,
}

#[derive(Deserialize)]
pub(crate) struct PluginConfig {
    pub name: String,
    #[serde(default)]
    pub args: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PreemptionArgs {
    pub min_candidate_nodes_percentage: Option<i32>,
    pub min_candidate_nodes_absolute: Option<i32>,
}
