//! Checks a configuration file, and resolves each profile to lists of plugin names. Only [`Config::build`] loads
//! components.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use wasched_engine::{MAX_WEIGHT, Policy, Preemption};
use wasched_manifests::{Document, InputError, Origin, Problem, closest, decode, read_documents};
use wasched_sandbox::Sandbox;

use crate::builtin::{BuildError, load_builtin};
use crate::file::{File, Plugin, PluginConfig, PluginSet, Plugins, PreemptionArgs, Profile};
use crate::points::{self, Step};

const API_VERSION: &str = "kubescheduler.config.k8s.io/v1";
const KIND: &str = "KubeSchedulerConfiguration";
const TOPOLOGY_PLUGIN: &str = "TopologyPlacementGenerator";
const DEVICES_PLUGIN: &str = "DynamicResources";

/// A checked KubeSchedulerConfiguration.
#[derive(Clone, Debug)]
pub struct Config {
    /// The profiles, in the file's order. There is at least one.
    pub profiles: Vec<ProfilePlan>,
    /// A line for each setting that is not honoured.
    pub warnings: Vec<String>,
    /// The index of the first of `extenders` that is not `ignorable`.
    required_extender: Option<usize>,
    origin: Origin,
}

/// What one profile runs.
#[derive(Clone, Debug, PartialEq)]
pub struct ProfilePlan {
    /// The `schedulerName` of the pods that this profile places.
    pub name: String,
    /// Predicates, in the order in which their rejections are reported.
    pub filter: Vec<String>,
    /// Scorers, each with its weight.
    pub score: Vec<(String, u32)>,
    /// Reservers, in order.
    pub reserve: Vec<String>,
    /// The plugins that assign pods to gangs, in order.
    pub groupers: Vec<String>,
    /// The plugins that propose domains for gangs, in order.
    pub proposers: Vec<String>,
    /// Arguments by plugin, without `apiVersion` and `kind`.
    pub args: BTreeMap<String, Map<String, Value>>,
    /// `None` if DefaultPreemption is disabled.
    pub preemption: Option<Preemption>,
}

impl Config {
    /// The default profile alone, under the name `scheduler_name`.
    pub fn standard(scheduler_name: &str) -> Self {
        let plan = plan(&Profile::default(), scheduler_name, &mut Vec::new()).expect("the default profile is valid");
        let origin = Origin::file("the default configuration");
        Self { profiles: vec![plan], warnings: Vec::new(), required_extender: None, origin }
    }

    /// Reads a file. A lone profile without a `schedulerName` gets `scheduler_name`.
    pub fn read(path: &Path, scheduler_name: &str) -> Result<Self, InputError> {
        let mut documents = read_documents(path)?;
        if documents.len() != 1 {
            let text = format!("holds {} documents; it must be one {KIND}", documents.len());
            return Err(Origin::file(&path.display().to_string()).error(Problem::new(text)));
        }
        Self::from_document(&documents.remove(0), scheduler_name)
    }

    /// As [`Config::read`], for a document that is parsed already.
    pub fn from_document(document: &Document, scheduler_name: &str) -> Result<Self, InputError> {
        let origin = Origin::file(&document.origin.file);
        let mut warnings = Vec::new();
        let profiles =
            profiles(&document.value, scheduler_name, &mut warnings).map_err(|problem| origin.error(problem))?;
        let warnings = warnings.iter().map(|problem| format!("{origin}: {problem}")).collect();
        let mut extenders = document.value["extenders"].as_array().into_iter().flatten();
        let required_extender = extenders.position(|extender| extender["ignorable"] != true);
        Ok(Self { profiles, warnings, required_extender, origin })
    }

    /// Removes DynamicResources from every profile. An extender needs this, since its kube-scheduler allocates devices
    /// itself.
    pub fn leave_devices_to_kube_scheduler(&mut self) {
        for plan in &mut self.profiles {
            plan.filter.retain(|name| name != DEVICES_PLUGIN);
            plan.score.retain(|(name, _)| name != DEVICES_PLUGIN);
            plan.reserve.retain(|name| name != DEVICES_PLUGIN);
        }
    }

    /// Fails if the file lists an extender that is not `ignorable`. wasched calls no extender, so it would bind pods
    /// without that extender's rules.
    pub fn check_no_extender_is_required(&self) -> Result<(), InputError> {
        let Some(index) = self.required_extender else { return Ok(()) };
        let text = "wasched calls no extender, so pods would be bound without its rules; \
                    set `ignorable: true` if they may be, or else replace it with a policy";
        Err(self.origin.error(Problem::at(format!("extenders[{index}]"), text)))
    }

    /// Loads the built-in plugins that the profiles use, and has each check its arguments.
    pub fn build(&self, sandbox: &Sandbox) -> Result<Vec<wasched_engine::Profile>, BuildError> {
        // Profiles that give a plugin the same arguments share one policy, so they also share its cached answers.
        let mut policies: HashMap<(String, String), Arc<Policy>> = HashMap::new();
        let mut profiles = Vec::new();
        for (index, plan) in self.profiles.iter().enumerate() {
            let mut policy = |name: &String| {
                let args = Value::Object(plan.args.get(name).cloned().unwrap_or_default()).to_string();
                let key = (name.clone(), args);
                if !policies.contains_key(&key) {
                    policies.insert(key.clone(), Arc::new(load_builtin(sandbox, &self.origin, index, name, &key.1)?));
                }
                Ok::<_, BuildError>(policies[&key].clone())
            };
            profiles.push(wasched_engine::Profile {
                name: plan.name.clone(),
                predicates: plan.filter.iter().map(&mut policy).collect::<Result<_, _>>()?,
                scorers: plan
                    .score
                    .iter()
                    .map(|(name, weight)| Ok((policy(name)?, *weight)))
                    .collect::<Result<_, _>>()?,
                reservers: plan.reserve.iter().map(&mut policy).collect::<Result<_, _>>()?,
                groupers: plan.groupers.iter().map(&mut policy).collect::<Result<_, _>>()?,
                proposers: plan.proposers.iter().map(&mut policy).collect::<Result<_, _>>()?,
                preemption: plan.preemption,
            });
        }
        Ok(profiles)
    }
}

/// Decodes a value and, like kube-scheduler, refuses any unknown field.
fn decode_strictly<T: DeserializeOwned>(value: &Value) -> Result<T, Problem> {
    let (decoded, unknown) = decode(value)?;
    unknown.first().map_or(Ok(decoded), |field| Err(field.problem()))
}

fn profiles(value: &Value, scheduler_name: &str, warnings: &mut Vec<Problem>) -> Result<Vec<ProfilePlan>, Problem> {
    for (field, expected) in [("kind", KIND), ("apiVersion", API_VERSION)] {
        if value[field] != expected {
            return Err(Problem::invalid(field, value[field].clone(), format!("must be {expected}")));
        }
    }
    let mut file: File = decode_strictly(value)?;
    let process = "not honoured; it configures kube-scheduler's process, and has no bearing on placement";
    warnings.extend(file.process_settings().map(|field| Problem::at(field, process)));
    check_sampling(file.percentage_of_nodes_to_score, warnings)?;
    if !file.extenders.is_empty() {
        warnings.push(Problem::at(
            "extenders",
            "not honoured; no extender is called, so what they enforce is not enforced",
        ));
    }
    if file.profiles.is_empty() {
        file.profiles.push(Profile::default());
    }

    let left_to_extenders = resources_left_to(&file.extenders)?;
    let mut plans: Vec<ProfilePlan> = Vec::new();
    for (index, profile) in file.profiles.iter().enumerate() {
        let field = format!("profiles[{index}]");
        let name =
            profile.scheduler_name.as_deref().unwrap_or(if file.profiles.len() == 1 { scheduler_name } else { "" });
        if name.is_empty() {
            return Err(Problem::at("schedulerName", "is required").within(&field));
        }
        if plans.iter().any(|earlier| earlier.name == name) {
            return Err(Problem::invalid("schedulerName", name, "an earlier profile has this name").within(&field));
        }
        let mut profile_warnings = Vec::new();
        let mut plan = plan(profile, name, &mut profile_warnings).map_err(|problem| problem.within(&field))?;
        if !left_to_extenders.is_empty() {
            // As in kube-scheduler, the extenders' resources replace any `ignoredResources` that the profile lists.
            let arguments = plan.args.entry("NodeResourcesFit".to_owned()).or_default();
            arguments.insert("ignoredResources".to_owned(), left_to_extenders.clone().into());
        }
        plans.push(plan);
        warnings.extend(profile_warnings.into_iter().map(|problem| problem.within(&field)));
    }
    Ok(plans)
}

/// The names of the extenders' `managedResources` that are `ignoredByScheduler`.
fn resources_left_to(extenders: &[Map<String, Value>]) -> Result<Vec<String>, Problem> {
    #[derive(serde::Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Managed {
        name: String,
        #[serde(default)]
        ignored_by_scheduler: bool,
    }

    let mut names = Vec::new();
    for (index, extender) in extenders.iter().enumerate() {
        let listed = extender.get("managedResources").and_then(Value::as_array).into_iter().flatten();
        for (position, resource) in listed.enumerate() {
            let field = format!("extenders[{index}].managedResources[{position}]");
            let managed: Managed = decode_strictly(resource).map_err(|problem| problem.within(&field))?;
            names.extend(managed.ignored_by_scheduler.then_some(managed.name));
        }
    }
    Ok(names)
}

/// Checks `percentageOfNodesToScore`, and warns if it asks for sampling.
fn check_sampling(percentage: Option<i32>, warnings: &mut Vec<Problem>) -> Result<(), Problem> {
    let problem = |value: i32, text| Problem::invalid("percentageOfNodesToScore", value, text);
    match percentage {
        None | Some(100) => {}
        Some(value @ 0..100) => warnings.push(problem(value, "not honoured; every node is judged")),
        Some(value) => return Err(problem(value, "must be from 0 to 100")),
    }
    Ok(())
}

/// Resolves one profile of the file.
fn plan(profile: &Profile, name: &str, warnings: &mut Vec<Problem>) -> Result<ProfilePlan, Problem> {
    check_sampling(profile.percentage_of_nodes_to_score, warnings)?;
    let plugins = &profile.plugins;
    for (point, set) in plugins.points() {
        check_names(point, set, warnings)?;
    }
    let multi_point = points::multi_point(&plugins.multi_point);
    let at = |set, step| {
        let has_step = move |plugin: &&Plugin| points::steps(&plugin.name).is_some_and(|steps| steps.contains(&step));
        points::at_point(set, &multi_point).into_iter().filter(has_step)
    };
    let mut args = arguments(&profile.plugin_config, warnings)?;
    let preemption = preemption_settings(args.remove("DefaultPreemption").unwrap_or_default())
        .map_err(|problem| problem.within("pluginConfig[DefaultPreemption].args"))?;

    let mut plan = ProfilePlan {
        name: name.to_owned(),
        filter: at(&plugins.filter, Step::Filter).map(|plugin| plugin.name.clone()).collect(),
        score: at(&plugins.score, Step::Score)
            .map(|plugin| (plugin.name.clone(), plugin.weight.max(1).unsigned_abs()))
            .collect(),
        reserve: at(&plugins.reserve, Step::Reserve).map(|plugin| plugin.name.clone()).collect(),
        groupers: points::for_gangs(Step::Assign, [&plugins.multi_point, &plugins.pre_enqueue]),
        proposers: points::for_gangs(Step::Propose, [&plugins.multi_point, &plugins.placement_generate]),
        args,
        preemption: runs("DefaultPreemption", &plugins.post_filter, &multi_point).then_some(preemption),
    };
    let allocates_devices =
        [&plan.filter, &plan.reserve].iter().all(|names| names.iter().any(|name| name == DEVICES_PLUGIN));
    if !allocates_devices {
        // Without DynamicResources, NodeResourcesFit must not pass a node for devices that nothing would allocate.
        plan.args.entry("NodeResourcesFit".to_owned()).or_default().insert("useDeviceClasses".to_owned(), false.into());
    }
    if !plan.groupers.is_empty() && !plan.proposers.iter().any(|name| name == TOPOLOGY_PLUGIN) {
        warnings.push(Problem::at(
            "plugins",
            format!("without {TOPOLOGY_PLUGIN}, gangs are placed whatever topology they require"),
        ));
    }
    warn_of_fixed_steps(plugins, &multi_point, &plan, warnings);
    Ok(plan)
}

/// Whether the plugin runs at this extension point.
fn runs(name: &str, point: &PluginSet, multi_point: &[Plugin]) -> bool {
    points::at_point(point, multi_point).iter().any(|plugin| plugin.name == name)
}

fn unknown_plugin(field: String, name: &str) -> Problem {
    let hint = match closest(name, points::names()) {
        Some(known) => format!("did you mean {known:?}?"),
        None => "`wasched plugin list` shows the built-in ones, and others are loaded as policies".to_owned(),
    };
    Problem::invalid(field, name, format!("no such plugin; {hint}"))
}

/// Checks the plugins that one extension point enables and disables.
fn check_names(point: &str, set: &PluginSet, warnings: &mut Vec<Problem>) -> Result<(), Problem> {
    let mut seen = HashSet::new();
    for (index, Plugin { name, weight }) in set.enabled.iter().enumerate() {
        let field = |leaf: &str| format!("plugins.{point}.enabled[{index}].{leaf}");
        let steps = points::steps(name).ok_or_else(|| unknown_plugin(field("name"), name))?;
        let is_for_groups = matches!(point, "placementScore" | "podGroupPostFilter");
        let is_gated = points::GATED.contains(&name.as_str());
        if is_for_groups || is_gated {
            let text = "not honoured; wasched does not have this part of kube-scheduler";
            warnings.push(Problem::invalid(field("name"), &**name, text));
        }
        let has_step = match point {
            _ if is_for_groups || is_gated => true,
            "multiPoint" => true,
            "preEnqueue" | "permit" if steps.contains(&Step::Assign) => true,
            "placementGenerate" => steps.contains(&Step::Propose),
            "preEnqueue" => matches!(name.as_str(), "SchedulingGates" | "DefaultPreemption" | "DynamicResources"),
            "queueSort" => name == "PrioritySort",
            "preFilter" | "filter" => steps.contains(&Step::Filter),
            "postFilter" => matches!(name.as_str(), "DefaultPreemption" | "DynamicResources"),
            "preScore" | "score" => steps.contains(&Step::Score),
            "reserve" | "preBind" => steps.contains(&Step::Reserve),
            "bind" => name == "DefaultBinder",
            _ => false,
        };
        if !has_step {
            return Err(Problem::invalid(field("name"), &**name, format!("this plugin has no {point} step")));
        }
        if !seen.insert(name) {
            return Err(Problem::invalid(field("name"), &**name, "is enabled twice"));
        }
        if !u32::try_from(*weight).is_ok_and(|weight| weight <= MAX_WEIGHT) {
            return Err(Problem::invalid(field("weight"), *weight, format!("must be from 0 to {MAX_WEIGHT}")));
        }
    }
    for (index, Plugin { name, .. }) in set.disabled.iter().enumerate() {
        if name != "*" && points::steps(name).is_none() {
            warnings.push(unknown_plugin(format!("plugins.{point}.disabled[{index}].name"), name));
        }
    }
    Ok(())
}

/// Warns when the file disables work that wasched always does, or a `pre` step without its main step.
fn warn_of_fixed_steps(plugins: &Plugins, multi_point: &[Plugin], plan: &ProfilePlan, warnings: &mut Vec<Problem>) {
    for (name, point, fact) in [
        ("SchedulingGates", &plugins.pre_enqueue, "a pod with gates always waits"),
        ("PrioritySort", &plugins.queue_sort, "pods are always taken in order of priority"),
        ("DefaultBinder", &plugins.bind, "wasched always binds pods itself"),
    ] {
        if !runs(name, point, multi_point) {
            warnings.push(Problem::at("plugins", format!("disabling {name} is not honoured; {fact}")));
        }
    }
    let scorers: Vec<String> = plan.score.iter().map(|(name, _)| name.clone()).collect();
    for (point, set, step, running) in [
        ("preFilter", &plugins.pre_filter, "filter", &plan.filter),
        ("preScore", &plugins.pre_score, "score", &scorers),
        ("preBind", &plugins.pre_bind, "reserve", &plan.reserve),
    ] {
        let split = running.iter().filter(|name| set.disables(name) && set.enabled(name).is_none());
        let split: Vec<&str> = split.map(String::as_str).collect();
        if !split.is_empty() {
            let text = format!(
                "not honoured for {}; {point} is part of {step}, and runs whenever that does",
                split.join(", ")
            );
            warnings.push(Problem::at(format!("plugins.{point}.disabled"), text));
        }
    }
}

/// Collects `pluginConfig` by plugin. Each built-in plugin checks its own arguments later, when it is loaded.
fn arguments(
    configs: &[PluginConfig],
    warnings: &mut Vec<Problem>,
) -> Result<BTreeMap<String, Map<String, Value>>, Problem> {
    let mut all = BTreeMap::new();
    for (index, PluginConfig { name, args }) in configs.iter().enumerate() {
        let field = |leaf: &str| format!("pluginConfig[{index}].{leaf}");
        let mut args = args.clone();
        args.remove("apiVersion");
        let kind = args.remove("kind").filter(|kind| !kind.is_null());
        match points::steps(name) {
            None => warnings.push(unknown_plugin(field("name"), name)),
            Some([]) if name != "DefaultPreemption" && !args.is_empty() => {
                warnings.push(Problem::at(field("args"), format!("not honoured; {name} takes no arguments here")));
            }
            Some(_) => {
                let expected = format!("{name}Args");
                if let Some(kind) = kind
                    && !kind.as_str().is_some_and(|kind| kind.eq_ignore_ascii_case(&expected))
                {
                    return Err(Problem::invalid(field("args.kind"), kind, format!("must be {expected}")));
                }
            }
        }
        if all.insert(name.clone(), args).is_some() {
            return Err(Problem::invalid(field("name"), &**name, "is configured twice"));
        }
    }
    Ok(all)
}

/// Reads the arguments of DefaultPreemption, with kube-scheduler's defaults.
fn preemption_settings(args: Map<String, Value>) -> Result<Preemption, Problem> {
    let args: PreemptionArgs = decode_strictly(&Value::Object(args))?;
    let percentage = args.min_candidate_nodes_percentage.unwrap_or(10);
    let absolute = args.min_candidate_nodes_absolute.unwrap_or(100);
    match (percentage, absolute) {
        (0, 0) => Err(Problem::new("minCandidateNodesPercentage and minCandidateNodesAbsolute cannot both be 0")),
        (percentage @ 0..=100, absolute @ 0..) => Ok(Preemption {
            min_candidate_percentage: percentage.unsigned_abs(),
            min_candidate_count: absolute.unsigned_abs(),
        }),
        (0..=100, absolute) => Err(Problem::invalid("minCandidateNodesAbsolute", absolute, "must not be negative")),
        (percentage, _) => Err(Problem::invalid("minCandidateNodesPercentage", percentage, "must be from 0 to 100")),
    }
}
