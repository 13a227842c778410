//! Reads a live cluster for the commands that only ask what would happen. Every request is a GET.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, TypeMeta};
use wasched_cluster::{Cluster, DEVICE_KINDS, GROUP_KINDS, Object, STANDARD_KINDS, kind};
use wasched_kube::{Connection, Mirror};
use wasched_manifests::Document;
use wasched_policies::Lookup;

use crate::exit::bad_input;
use crate::kube_flags::KubeFlags;
use crate::output;
use crate::runtime::Background;

/// A kind that only `capacity`, `--drain` or `--grow` reads. No scheduler needs it, so the user may lack the right to
/// list it.
pub struct OptionalKind {
    group: &'static str,
    kind: &'static str,
    pub plural: &'static str,
}

pub const DAEMON_SETS: OptionalKind = OptionalKind { group: "apps", kind: "DaemonSet", plural: "daemonsets" };
pub const JOBS: OptionalKind = OptionalKind { group: "batch", kind: "Job", plural: "jobs" };
pub const QUOTAS: OptionalKind = OptionalKind { group: "", kind: "ResourceQuota", plural: "resourcequotas" };

/// An open connection to a live cluster. It stays open because more kinds are listed once the policies' grants are
/// known.
pub struct LiveInput {
    connection: Connection,
    client: kube::Client,
    mirror: Mirror,
    cluster: Cluster,
    /// The kinds whose objects [`Self::objects`] has returned already.
    taken: BTreeSet<String>,
    background: Background,
}

impl LiveInput {
    pub fn open(kube: &KubeFlags) -> anyhow::Result<Self> {
        let background = Background::start()?;
        let unusable =
            |error| bad_input(format!("{error:#}. To work without a cluster, give manifests or a dump with -f"));
        let connection = background.handle.block_on(kube.connect()).map_err(unusable)?;
        let (client, mirror) = {
            let _background = background.handle.enter();
            (connection.client()?, Mirror::start(&connection)?)
        };
        Ok(Self { connection, client, mirror, cluster: Cluster::default(), taken: BTreeSet::new(), background })
    }

    /// The namespace of the kubeconfig's context.
    pub fn namespace(&self) -> &str {
        self.connection.namespace()
    }

    pub fn lookup(&self) -> Lookup {
        Lookup::Cluster(self.client.clone())
    }

    /// Lists nodes, devices, PodGroups, the standard kinds, unfinished pods, and the succeeded members of waiting
    /// gangs. Warns of whatever cannot be read.
    pub fn standard_objects(&mut self) -> anyhow::Result<Vec<Arc<Object>>> {
        let kinds = [kind::NODE, kind::POD].into_iter().chain(STANDARD_KINDS).chain(DEVICE_KINDS).chain(GROUP_KINDS);
        let mut objects = self.objects(kinds)?;
        objects.extend(self.cluster.objects(kind::RELEASE).cloned());
        if let Err(why) = self.mirror.device_watches() {
            output::warning(format!("results for pods that need devices may be wrong: {why}"));
        }
        if let Err(why) = self.mirror.group_watches() {
            output::warning(format!("results for gangs may be wrong: {why}"));
        }
        match self.background.handle.block_on(self.mirror.succeeded_members(&self.cluster)) {
            Ok(members) => objects.extend(members),
            Err(why) => output::warning(format!("results for gangs may be wrong: cannot list succeeded pods: {why}")),
        }
        self.mirror.unreadable().for_each(output::warning);
        Ok(objects)
    }

    /// Lists the objects of `kinds`, except for the kinds that an earlier call has listed.
    pub fn objects<'a>(&mut self, kinds: impl Iterator<Item = &'a str>) -> anyhow::Result<Vec<Arc<Object>>> {
        let new: Vec<&str> = kinds.filter(|kind| self.taken.insert((*kind).to_owned())).collect();
        if new.is_empty() {
            return Ok(Vec::new());
        }
        let listed = self.background.handle.block_on(async {
            for deletion in self.mirror.follow(new.iter().map(|&kind| kind.to_owned()), &self.cluster) {
                deletion.apply_to(&mut self.cluster);
            }
            self.mirror.list_into(&mut self.cluster).await
        });
        listed.map_err(|why| anyhow!(why)).with_context(|| self.connection.url())?;
        Ok(new.iter().flat_map(|kind| self.cluster.objects(kind)).cloned().collect())
    }

    pub fn list(&self, optional: &OptionalKind) -> anyhow::Result<Vec<Object>> {
        let kind = GroupVersionKind::gvk(optional.group, "v1", optional.kind);
        let resource = ApiResource::from_gvk_with_plural(&kind, optional.plural);
        let api = kube::Api::<DynamicObject>::all_with(self.client.clone(), &resource);
        let listed = self.background.handle.block_on(api.list(&ListParams::default()))?;
        let object = |mut item: DynamicObject| {
            item.types = Some(TypeMeta { api_version: kind.api_version(), kind: kind.kind.clone() });
            Ok(Object::from_json(serde_json::to_value(item)?)?)
        };
        listed.items.into_iter().map(object).collect()
    }

    pub fn policies(&self) -> anyhow::Result<Vec<Document>> {
        let documents = self.background.handle.block_on(wasched_policies::cluster_documents(&self.client));
        documents.map_err(|why| anyhow!("{}: cannot read policy objects: {why}", self.connection.url()))
    }
}
