//! Devices' taints: those that their slices list, and those of DeviceTaintRules.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use serde::Deserialize;
use wasched_sdk::{Objects, Result};

use crate::api::{self, DeviceSelector, DeviceTaint, DeviceToleration};
use crate::demand::{Class, ClassCache};
use crate::selectors::Selector;
use crate::slices::Device;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RuleSpec {
    device_selector: Option<RuleSelector>,
    taint: DeviceTaint,
}

/// The last two fields are in the alpha API up to 1.34.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RuleSelector {
    driver: Option<String>,
    pool: Option<String>,
    device: Option<String>,
    device_class_name: Option<String>,
    selectors: Vec<DeviceSelector>,
}

struct Rule {
    driver: Option<String>,
    device: Option<String>,
    class: Option<Rc<Class>>,
    selectors: Vec<Rc<Selector>>,
    taint: DeviceTaint,
}

#[derive(Default)]
pub struct TaintRules {
    /// Rules are indexed by pool, since a health monitor may write one for each device that has failed.
    by_pool: FxHashMap<String, Vec<Rule>>,
    of_any_pool: Vec<Rule>,
}

impl TaintRules {
    pub fn read(class_cache: &ClassCache) -> Result<Self> {
        let mut rules = Self::default();
        for spec in Objects::list(api::TAINT_RULE, None, &[]).text("/spec").values().iter().flatten() {
            let RuleSpec { device_selector: Some(selector), taint } = serde_json::from_str(spec)? else { continue };
            let Ok(class) = selector.device_class_name.map(|name| class_cache.class(&name)).transpose() else {
                continue;
            };
            let selectors = class_cache.selectors(&selector.selectors);
            let rule = Rule { driver: selector.driver, device: selector.device, class, selectors, taint };
            match selector.pool {
                Some(pool) => rules.by_pool.entry(pool).or_default().push(rule),
                None => rules.of_any_pool.push(rule),
            }
        }
        Ok(rules)
    }

    /// The first taint that keeps a request with these tolerations off the device.
    pub fn untolerated<'a>(&'a self, device: Device<'a>, tolerations: &[DeviceToleration]) -> Option<&'a DeviceTaint> {
        let of_pool = (!self.by_pool.is_empty()).then(|| self.by_pool.get(device.slice.pool())).flatten();
        let rules = self.of_any_pool.iter().chain(of_pool.into_iter().flatten()).filter(|rule| rule.selects(device));
        device.taints().iter().chain(rules.map(|rule| &rule.taint)).find(|taint| {
            matches!(taint.effect.as_str(), "NoSchedule" | "NoExecute")
                && !tolerations.iter().any(|toleration| tolerates(toleration, taint))
        })
    }
}

impl Rule {
    fn selects(&self, device: Device) -> bool {
        self.driver.as_ref().is_none_or(|driver| driver == device.slice.driver())
            && self.device.as_ref().is_none_or(|name| name == device.name())
            && self.class.as_ref().is_none_or(|class| class.has(device))
            && self.selectors.iter().all(|selector| selector.matches(device) == Ok(true))
    }
}

fn tolerates(toleration: &DeviceToleration, taint: &DeviceTaint) -> bool {
    let covers = |own: &str, other: &str| own.is_empty() || own == other;
    let value_fits = match toleration.operator.as_str() {
        "" | "Equal" => toleration.value == taint.value,
        operator => operator == "Exists",
    };
    value_fits && covers(&toleration.key, &taint.key) && covers(&toleration.effect, &taint.effect)
}
