//! What the operators' kinds have in common: checked templates, counts, gangs and exclusive topologies.

use std::cell::{Cell, RefCell};

use serde_json::{Value, json};

use crate::control_plane::PodMaker;
use crate::error::Problem;
use crate::kinds::Kind;
use crate::templates::{from_template, owned_by};
use crate::values::{self, list, name, push, text};
use crate::workloads::{Batch, Plan, Workload};
use crate::{limits, validate};

/// An operator's object. Nothing has checked it against its CRD, so every field is read with care.
pub(super) struct Resource<'a> {
    pub workload: &'a Workload,
    /// Faults in the object's templates that do not keep them from being used.
    pub warnings: RefCell<Vec<Problem>>,
    /// How many pods the object's batches have so far.
    pod_count: Cell<usize>,
}

/// A value within an object, with its path for error messages.
#[derive(Clone)]
pub(super) struct Field<'a> {
    pub value: &'a Value,
    pub path: String,
}

impl<'a> Field<'a> {
    /// The field at `path`, whose keys are joined by dots.
    pub fn at(&self, path: &str) -> Self {
        let value = path.split('.').fold(self.value, |parent, key| &parent[key]);
        Self { value, path: format!("{}.{path}", self.path) }
    }

    pub fn elements(&self) -> Result<Vec<Self>, Problem> {
        if !self.value.is_null() && !self.value.is_array() {
            return Err(self.invalid("must be a list"));
        }
        let elements = list(self.value).iter().enumerate();
        Ok(elements.map(|(index, value)| Self { value, path: format!("{}[{index}]", self.path) }).collect())
    }

    /// The number here, or `default` if there is none.
    pub fn count_or(&self, default: usize) -> Result<usize, Problem> {
        match self.value {
            Value::Null => Ok(default),
            value => values::count(value).ok_or_else(|| self.invalid("must be a whole number, and not negative")),
        }
    }

    /// The name here, which becomes a part of pods' names.
    pub fn name(&self) -> Result<String, Problem> {
        let name = text(self.value);
        let is_usable = name.len() <= 253 && name.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it));
        if name.is_empty() || !is_usable {
            return Err(self.invalid("must be a name of letters, digits and dashes"));
        }
        Ok(name.to_owned())
    }

    pub fn invalid(&self, text: &str) -> Problem {
        Problem::invalid(&self.path, self.value.clone(), text)
    }
}

impl<'a> Resource<'a> {
    pub fn new(workload: &'a Workload) -> Self {
        Self { workload, warnings: RefCell::default(), pod_count: Cell::default() }
    }

    pub fn object(&self) -> &'a Value {
        &self.workload.object
    }

    pub fn name(&self) -> &'a str {
        name(self.object())
    }

    pub fn spec(&self) -> Field<'a> {
        Field { value: self.workload.spec(), path: "spec".to_owned() }
    }

    /// Checks the template, and makes its pod. The pod is owned by the object and has no name yet.
    pub fn pod(&self, template: &Field<'_>) -> Result<Value, Problem> {
        if template.value.is_null() {
            return Err(Problem::at(&template.path, "is required"));
        }
        validate::check_template(&template.path, template.value, &mut self.warnings.borrow_mut())?;
        Ok(owned_by(from_template(Kind::Pod, template.value, self.object()), self.object()))
    }

    /// Returns a batch of `count` pods from the template. `make` gets each pod's index, from 0.
    pub fn batch(
        &self,
        template: &Field<'_>,
        count: usize,
        make: impl Fn(usize) -> Value + Send + Sync + 'static,
    ) -> Result<Batch, Problem> {
        self.pod_count.set(limits::check_replicas("spec", self.pod_count.get().saturating_add(count))?);
        let maker = PodMaker::new(self.workload.source(&template.path), move |index| make(index).into());
        Ok(Batch::new(maker, (0..count).collect()))
    }

    /// Makes the pods of a plan one gang. `minimum` of them must fit, or all of them if it is `None`.
    pub fn make_gang(&self, plan: &mut Plan, minimum: Option<usize>) {
        let minimum = minimum.unwrap_or(plan.pod_count());
        for batch in &mut plan.batches {
            let unmarked = batch.maker.clone();
            let gang = self.name().to_owned();
            let source = self.workload.source(&unmarked.source.field);
            batch.maker = PodMaker::new(source, move |slot| in_gang(unmarked.make(slot).pod, &gang, minimum).into());
        }
    }
}

/// Marks the pod as a member of a gang. Which kind of PodGroup a real operator creates depends on its flags. These
/// annotations mean the same, and need no object.
fn in_gang(mut pod: Value, gang: &str, minimum: usize) -> Value {
    let annotations = &mut pod["metadata"]["annotations"];
    annotations["gang.scheduling.koordinator.sh/name"] = gang.into();
    annotations["gang.scheduling.koordinator.sh/min-available"] = minimum.to_string().into();
    pod
}

pub(super) fn set_label(pod: &mut Value, key: &str, value: impl ToString) {
    pod["metadata"]["labels"][key] = value.to_string().into();
}

/// Keeps the pods that share the pod's value of `label` in one domain, and those with any other value out of it.
pub(super) fn make_exclusive(pod: &mut Value, label: &str, topology_key: &str) {
    const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
    let own = pod["metadata"]["labels"][label].clone();
    let term = |requirements| json!({"labelSelector": {"matchExpressions": requirements}, "topologyKey": topology_key});
    let together = term(json!([{"key": label, "operator": "In", "values": [own]}]));
    let apart =
        term(json!([{"key": label, "operator": "Exists"}, {"key": label, "operator": "NotIn", "values": [own]}]));
    push(&mut pod["spec"]["affinity"]["podAffinity"][REQUIRED], together);
    push(&mut pod["spec"]["affinity"]["podAntiAffinity"][REQUIRED], apart);
}
