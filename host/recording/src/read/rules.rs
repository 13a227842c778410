//! The profiles and policies that were in force at some point of a segment.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use wasched_cluster::{DEVICE_KINDS, GROUP_KINDS, Object, STANDARD_KINDS};
use wasched_engine::Share;

use crate::format::{Policies, Profile, Version, VersionId};

/// The profiles and policies in force. Every [`VersionId`] that they mention can be looked up here.
#[derive(Default)]
pub struct Rules {
    /// The version of the program that made the recording.
    pub wasched: String,
    /// The path of the segment. Its components are in the same directory.
    pub(crate) segment: PathBuf,
    pub(crate) seed: u64,
    pub(crate) profiles: Vec<Profile>,
    pub(crate) policies: Policies,
    /// How often `policies` has been replaced.
    pub(crate) revision: u64,
    versions: HashMap<VersionId, Version>,
}

impl Rules {
    pub(super) fn of_segment(segment: PathBuf) -> Self {
        Self { segment, ..Self::default() }
    }

    /// Returns the versions that could run for a pod: first its profile's plugins, and second the policies that select
    /// it. In the second list a candidate follows its stable version, and comes with its percentage.
    pub fn versions_for(&self, pod: &Object) -> (Vec<&Version>, Vec<(&Version, Option<u8>)>) {
        let named = self.profiles.iter().find(|profile| *profile.name == *pod.pod().scheduler_name);
        let mut seen = HashSet::new();
        let of_profile = named.or(self.profiles.first()).into_iter().flat_map(Profile::version_ids);
        let of_profile = of_profile.filter(|id| seen.insert(*id)).map(|id| self.version(id)).collect();
        let mut versions = Vec::new();
        for stable in self.selecting(pod) {
            versions.push((stable, None));
            let candidate = self.policies.candidates.iter().find(|candidate| candidate.stable == stable.id);
            versions.extend(candidate.map(|candidate| (self.version(candidate.version), Some(candidate.percent))));
        }
        (of_profile, versions)
    }

    /// The plugins of all profiles.
    pub(crate) fn of_profiles(&self) -> impl Iterator<Item = &Version> {
        self.profiles.iter().flat_map(Profile::version_ids).map(|id| self.version(id))
    }

    /// The stable versions that select a pod.
    pub(crate) fn selecting(&self, pod: &Object) -> impl Iterator<Item = &Version> {
        self.policies.policies.iter().map(|&id| self.version(id)).filter(|version| version.scope.0.covers(pod))
    }

    /// The enforced versions, candidates included, that can select pods of this namespace. They may affect a pod
    /// without selecting it, by selecting another member of its gang or by saying which gang a victim is in.
    pub(crate) fn reaching_namespace(&self, namespace: &str) -> impl Iterator<Item = &Version> {
        let versions = self.policies.version_ids().map(|id| self.version(id)).filter(|version| !version.is_shadow);
        versions.filter(move |version| version.scope.0.reaches(namespace))
    }

    /// The candidate that was to decide for a pod in place of `stable`.
    pub(crate) fn deciding_candidate(&self, stable: &Version, pod: &Object) -> Option<&Version> {
        let candidate = self.policies.candidates.iter().find(|candidate| candidate.stable == stable.id)?;
        Share(candidate.percent).holds(&stable.name, pod).then(|| self.version(candidate.version))
    }

    /// Whether the scheduler was following the objects of this kind.
    pub(crate) fn has_kind(&self, kind: &str) -> bool {
        let is_granted = |id| self.version(id).kinds.iter().any(|granted| granted == kind);
        STANDARD_KINDS.contains(&kind)
            || DEVICE_KINDS.contains(&kind)
            || GROUP_KINDS.contains(&kind)
            || self.policies.version_ids().any(is_granted)
    }

    pub(crate) fn version(&self, id: VersionId) -> &Version {
        &self.versions[&id]
    }

    pub(super) fn add_version(&mut self, version: Version) {
        self.versions.insert(version.id, version);
    }

    /// Replaces the profiles. Returns false, and changes nothing, if they mention an unknown version.
    pub(super) fn set_profiles(&mut self, profiles: Vec<Profile>) -> bool {
        let has_all_versions = profiles.iter().flat_map(Profile::version_ids).all(|id| self.versions.contains_key(&id));
        if has_all_versions {
            self.profiles = profiles;
        }
        has_all_versions
    }

    /// Replaces the policies. Returns false, and changes nothing, if they mention an unknown version.
    pub(super) fn set_policies(&mut self, policies: Policies) -> bool {
        if !policies.version_ids().all(|id| self.versions.contains_key(&id)) {
            return false;
        }
        let in_force: HashSet<_> =
            self.profiles.iter().flat_map(Profile::version_ids).chain(policies.version_ids()).collect();
        self.versions.retain(|id, _| in_force.contains(id));
        self.policies = policies;
        self.revision += 1;
        true
    }
}
