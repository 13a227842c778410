use serde_json::json;
use wasched_engine::Preemption;
use wasched_manifests::{InputError, parse_documents};

use crate::{Config, ProfilePlan};

fn config(body: &str) -> Result<Config, InputError> {
    let text = format!("apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n{body}");
    Config::from_document(&parse_documents("config.yaml", text.as_bytes())?[0], "default-scheduler")
}

fn with_plugins(plugins: &str) -> ProfilePlan {
    config(&format!("profiles: [{{plugins: {plugins}}}]")).unwrap().profiles.remove(0)
}

fn scores(plan: &ProfilePlan) -> String {
    plan.score.iter().map(|(name, weight)| format!("{name}={weight}")).collect::<Vec<_>>().join(" ")
}

#[test]
fn default_profile_is_kube_schedulers_then_ours() {
    let plan = Config::standard("default-scheduler").profiles.remove(0);
    assert_eq!(
        plan.filter.join(" "),
        "NodeUnschedulable NodeName TaintToleration NodeAffinity NodePorts NodeResourcesFit VolumeRestrictions \
         NodeVolumeLimits VolumeBinding VolumeZone PodTopologySpread InterPodAffinity DynamicResources \
         NodeDeclaredFeatures lvm VMPredicates"
    );
    assert_eq!(
        scores(&plan),
        "TaintToleration=3 NodeAffinity=2 NodeResourcesFit=1 VolumeBinding=1 PodTopologySpread=2 InterPodAffinity=2 \
         DynamicResources=2 NodeResourcesBalancedAllocation=1 ImageLocality=1 lvm=1 VMPredicates=1"
    );
    assert_eq!(plan.preemption, Some(Preemption::default()));
    assert_eq!(config("").unwrap().profiles, [plan]);
}

#[test]
fn plugin_enabled_at_a_point_moves_to_its_front() {
    let plan = with_plugins("{filter: {enabled: [{name: NodePorts}, {name: NodeAffinity}]}}");
    assert_eq!(plan.filter[..5], ["NodePorts", "NodeAffinity", "NodeUnschedulable", "NodeName", "TaintToleration"]);
}

#[test]
fn plugin_disabled_and_enabled_again_moves_to_the_end() {
    for point in ["filter", "multiPoint"] {
        let plan =
            with_plugins(&format!("{{{point}: {{disabled: [{{name: NodeName}}], enabled: [{{name: NodeName}}]}}}}"));
        assert_eq!(plan.filter.iter().position(|name| name == "NodeName"), Some(plan.filter.len() - 1), "{point}");
    }
}

#[test]
fn star_leaves_only_what_the_point_enables() {
    let plan =
        with_plugins("{score: {disabled: [{name: '*'}], enabled: [{name: ImageLocality, weight: 5}, {name: lvm}]}}");
    assert_eq!(scores(&plan), "ImageLocality=5 lvm=1");
    assert_eq!(plan.filter.len(), 16);
}

#[test]
fn weight_at_score_outranks_multi_point_and_an_entry_without_one_means_1() {
    let plan = with_plugins(
        "{multiPoint: {enabled: [{name: TaintToleration}, {name: NodeAffinity, weight: 7}, {name: ImageLocality, weight: 4}]},
          score: {enabled: [{name: ImageLocality, weight: 9}, {name: InterPodAffinity}]}}",
    );
    assert!(scores(&plan).starts_with("ImageLocality=9 InterPodAffinity=1 TaintToleration=1 NodeAffinity=7 "));
}

#[test]
fn preemption_can_be_switched_off() {
    assert_eq!(with_plugins("{postFilter: {disabled: [{name: '*'}]}}").preemption, None);
    let plan = with_plugins("{multiPoint: {disabled: [{name: DefaultPreemption}]}}");
    assert_eq!(plan.preemption, None);
}

#[test]
fn arguments_reach_the_plugin_and_topolvm_markers_stay_ignored() {
    let plan = config(
        "profiles:
- pluginConfig:
  - {name: NodeResourcesFit, args: {kind: NodeResourcesFitArgs, apiVersion: kubescheduler.config.k8s.io/v1, ignoredResources: [a.io/b]}}
  - {name: DefaultPreemption, args: {minCandidateNodesAbsolute: 3}}",
    )
    .unwrap()
    .profiles
    .remove(0);
    let ignored = json!({"ignoredResources": ["a.io/b"]});
    assert_eq!(json!(plan.args["NodeResourcesFit"]), ignored);
    assert_eq!(plan.preemption, Some(Preemption { min_candidate_percentage: 10, min_candidate_count: 3 }));
}

#[test]
fn each_setting_that_is_not_honoured_is_named() {
    for (body, warning) in [
        ("percentageOfNodesToScore: 30", "config.yaml: percentageOfNodesToScore: 30: not honoured"),
        ("leaderElection: {leaderElect: false}", "leaderElection: not honoured"),
        ("extenders: [{urlPrefix: x}]", "extenders: not honoured"),
        (
            "profiles: [{plugins: {preScore: {disabled: [{name: NodeAffinity}]}}}]",
            "preScore.disabled: not honoured for NodeAffinity",
        ),
        ("profiles: [{plugins: {bind: {disabled: [{name: '*'}]}}}]", "disabling DefaultBinder is not honoured"),
        ("profiles: [{plugins: {score: {disabled: [{name: ImageLocalty}]}}}]", "did you mean \"ImageLocality\"?"),
        (
            "profiles: [{pluginConfig: [{name: PrioritySort, args: {order: random}}]}]",
            "pluginConfig[0].args: not honoured",
        ),
    ] {
        let warnings = config(body).unwrap().warnings;
        assert!(warnings.len() == 1 && warnings[0].contains(warning), "{body}: {warnings:?}");
    }
}

#[test]
fn mistakes_are_refused_with_their_field() {
    for (body, error) in [
        ("profile: []", "config.yaml: profile: unknown field; did you mean \"profiles\"?"),
        ("profiles: [{}, {}]", "profiles[0].schedulerName: is required"),
        ("profiles: [{schedulerName: a}, {schedulerName: a}]", "profiles[1].schedulerName: \"a\": an earlier profile"),
        (
            "profiles: [{plugins: {filter: {enabled: [{name: Coscheduling}]}}}]",
            "filter.enabled[0].name: \"Coscheduling\": no such",
        ),
        ("profiles: [{plugins: {score: {enabled: [{name: NodeName}]}}}]", "has no score step"),
        ("profiles: [{plugins: {score: {enabled: [{name: lvm}, {name: lvm}]}}}]", "is enabled twice"),
        (
            "profiles: [{plugins: {score: {enabled: [{name: lvm, weight: -1}]}}}]",
            "weight: -1: must be from 0 to 100000",
        ),
        ("profiles: [{plugins: {score: {enabled: [lvm]}}}]", "enabled[0]: \"lvm\": must be a map"),
        ("profiles: [{pluginConfig: [{name: lvm}, {name: lvm}]}]", "is configured twice"),
        (
            "profiles: [{pluginConfig: [{name: DefaultPreemption, args: {minCandidateNodesPercentage: 101}}]}]",
            "101: must be from 0 to 100",
        ),
    ] {
        let found = config(body).unwrap_err().to_string();
        assert!(found.contains(error), "{body}: {found}");
    }
}
