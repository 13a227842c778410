//! `NodeResourcesFit`: a node must have room for the pod's requests, and is scored by how full it would be.

mod containers;
mod filter;
mod score;

use schemars::JsonSchema;
use serde::Deserialize;
use support::args::{Problems, TypeMeta, or_default};
use support::resources::ResourceSpec;
use support::shape::{self, Point};
use wasched_sdk::prelude::*;
use wasched_sdk::scoring::BrokenLinear;
use wasched_sdk::{Description, is_label_key};

/// The policy, as kube-scheduler's `NodeResourcesFitArgs`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct NodeResourcesFit {
    /// Extended resources for which a node need not have room.
    #[serde(default, deserialize_with = "or_default")]
    #[schemars(with = "Option<Vec<String>>")]
    ignored_resources: Vec<String>,
    /// As ignoredResources, by the part of the name before the "/".
    #[serde(default, deserialize_with = "or_default")]
    #[schemars(with = "Option<Vec<String>>")]
    ignored_resource_groups: Vec<String>,
    /// Its type is LeastAllocated (the default), MostAllocated or RequestedToCapacityRatio.
    #[serde(default, deserialize_with = "or_default")]
    #[schemars(with = "Option<ScoringStrategy>")]
    scoring_strategy: ScoringStrategy,
    /// Whether an extended resource that a node does not offer is left to a DeviceClass that serves it. A profile
    /// without DynamicResources has this false.
    #[schemars(extend("default" = true))]
    use_device_classes: Option<bool>,
    /// Ignored.
    _api_version: TypeMeta,
    /// Ignored.
    _kind: TypeMeta,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a scoring strategy")]
struct ScoringStrategy {
    /// Whether to prefer empty nodes, full nodes, or those that requestedToCapacityRatio favours.
    r#type: StrategyType,
    /// The resources to score, with weights from 1 to 100; cpu and memory if there are none.
    #[serde(default, deserialize_with = "or_default")]
    #[schemars(with = "Option<Vec<ResourceSpec>>")]
    resources: Vec<ResourceSpec>,
    /// The score for each utilization, under the type RequestedToCapacityRatio.
    requested_to_capacity_ratio: Option<Ratio>,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema, PartialEq)]
enum StrategyType {
    #[default]
    LeastAllocated,
    MostAllocated,
    RequestedToCapacityRatio,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object with a shape")]
struct Ratio {
    /// Points in order of rising utilization, joined by straight lines.
    #[serde(default, deserialize_with = "or_default")]
    #[schemars(with = "Option<Vec<Point>>")]
    shape: Vec<Point>,
}

const SHAPE: &str = "scoringStrategy.requestedToCapacityRatio.shape";

impl ScoringStrategy {
    fn points(&self) -> &[Point] {
        self.requested_to_capacity_ratio.as_ref().map_or(&[], |ratio| &ratio.shape)
    }

    /// The shape, with scores from 0 to 100.
    fn function(&self) -> Result<BrokenLinear> {
        shape::function(SHAPE, self.points())
    }
}

impl Describer for NodeResourcesFit {
    const SCHEMA: Option<&str> = Some(include_str!("../schema.json"));

    fn describe(&self, description: &Description) {
        description.name("NodeResourcesFit");
    }
}

impl Validator for NodeResourcesFit {
    fn validate(&self) -> Result {
        let mut problems = Problems::default();
        for (index, name) in self.ignored_resources.iter().enumerate() {
            problems
                .check(is_label_key(name), || format!("ignoredResources[{index}]: {name:?} is not a resource name"));
        }
        for (index, group) in self.ignored_resource_groups.iter().enumerate() {
            problems.check(is_label_key(group) && !group.contains('/'), || {
                format!("ignoredResourceGroups[{index}]: {group:?} is not the part of a resource name before its \"/\"")
            });
        }
        let strategy = &self.scoring_strategy;
        for (index, weight) in strategy.resources.iter().map(ResourceSpec::weight).enumerate() {
            problems.check((1..=100).contains(&weight), || {
                format!("scoringStrategy.resources[{index}].weight: {weight} is not from 1 to 100")
            });
        }
        if strategy.requested_to_capacity_ratio.is_some() || strategy.r#type == StrategyType::RequestedToCapacityRatio {
            shape::check(SHAPE, strategy.points(), &mut problems);
        }
        problems.finish()
    }
}

export!(NodeResourcesFit: Predicate, Scorer, Validator, Describer);
support::test_schema!(NodeResourcesFit);
