//! Loads the cluster that an offline command works on, from the files of `-f` or from a live cluster.

use std::path::PathBuf;
use std::sync::Arc;

use wasched_cluster::{Cluster, Key, Object, Release, Store, kind};
use wasched_manifests::{ControlPlane, Document, Loaded, Loader, closest};
use wasched_policies::Lookup;

use crate::devices;
use crate::exit::bad_input;
use crate::kube_flags::KubeFlags;
use crate::live_input::{LiveInput, OptionalKind};
use crate::output::{self, Progress};
use crate::world::World;

/// The flags that say where the cluster comes from.
#[derive(Debug, Default, clap::Args)]
#[command(next_help_heading = "Input")]
pub struct Input {
    /// Manifests or a dump, in YAML or JSON: a file, a directory, or - for standard input [default: the live cluster]
    #[arg(short = 'f', long = "filename", value_name = "PATH", conflicts_with_all = ["kubeconfig", "context"])]
    pub files: Vec<PathBuf>,
    /// The namespace of objects and pod names that have none [default: default, or the context's]
    #[arg(short, long, value_name = "NAME")]
    pub namespace: Option<String>,
    /// The time that plugins see, such as 2026-01-31T12:00:00Z, to replay an old dump [default: the present]
    #[arg(long, value_name = "TIME")]
    pub now: Option<jiff::Timestamp>,
    /// The release to decide as, such as 1.36 [default: the API server's, or the newest kubelet's in files, or 1.34]
    #[arg(long, value_name = "VERSION")]
    pub kubernetes_version: Option<Release>,
    #[command(flatten)]
    pub kube: KubeFlags,
}

/// A cluster's objects at one moment.
pub struct Snapshot {
    pub world: World,
    /// The policy objects that came with the cluster's objects.
    pub policies: Vec<Document>,
    /// What the loader learnt about the files. It is empty for a live cluster.
    loaded: Loaded,
    /// The namespace of objects and pod names that state none.
    pub namespace: String,
    live: Option<LiveInput>,
}

impl Input {
    /// Reads the input and prints its warnings.
    pub fn load(&self) -> anyhow::Result<Snapshot> {
        let namespace = self.namespace();
        if self.files.is_empty() { self.load_live(namespace) } else { self.load_files(namespace.unwrap_or("default")) }
    }

    /// The value of `-n`. As for kubectl, an empty value counts as none.
    pub fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref().filter(|name| !name.is_empty())
    }

    fn load_live(&self, namespace: Option<&str>) -> anyhow::Result<Snapshot> {
        let mut live = LiveInput::open(&self.kube)?;
        let mut cluster = Cluster::default();
        let release = self.kubernetes_version.map(|release| Arc::new(release.to_object()));
        for object in live.standard_objects()?.into_iter().chain(release) {
            cluster.apply(object);
        }
        Ok(Snapshot {
            world: World { cluster, control_plane: ControlPlane::default(), now: self.now() },
            policies: live.policies()?,
            loaded: Loaded::default(),
            namespace: namespace.unwrap_or(live.namespace()).to_owned(),
            live: Some(live),
        })
    }

    fn load_files(&self, namespace: &str) -> anyhow::Result<Snapshot> {
        let mut cluster = Cluster::default();
        let mut progress = Progress::new("Reading objects", None);
        let mut loader = Loader::new(namespace, &mut cluster).with_progress(move || progress.advance());
        let loaded = self.files.iter().try_for_each(|path| loader.read_path(path)).and_then(|()| loader.finish());
        let warnings = loader.warnings();
        drop(loader);
        warnings.iter().for_each(output::warning);
        let mut loaded = loaded?;
        if cluster.all_objects().next().is_none() && loaded.control_plane.refusals().is_empty() {
            return Err(bad_input("the input holds no nodes, pods or other objects of a cluster"));
        }
        let nodes = cluster.objects(kind::NODE).map(Arc::as_ref);
        if let Some(release) = self.kubernetes_version.or_else(|| Release::of_newest_kubelet(nodes)) {
            cluster.apply(release.to_object());
        }
        Ok(Snapshot {
            world: World { cluster, control_plane: std::mem::take(&mut loaded.control_plane), now: self.now() },
            policies: std::mem::take(&mut loaded.policies),
            loaded,
            namespace: namespace.to_owned(),
            live: None,
        })
    }

    fn now(&self) -> i64 {
        self.now.unwrap_or_else(jiff::Timestamp::now).as_second()
    }
}

impl Snapshot {
    /// Lists further kinds from a live cluster. For files, only warns of objects of these kinds that lack a namespace.
    pub fn include<'a>(&mut self, kinds: impl Iterator<Item = &'a str>) -> anyhow::Result<()> {
        match &mut self.live {
            Some(live) => live.objects(kinds)?.into_iter().for_each(|object| self.world.cluster.put(object)),
            None => self.loaded.warnings_for(&Vec::from_iter(kinds.map(String::from))).iter().for_each(output::warning),
        }
        Ok(())
    }

    /// Lists these kinds from a live cluster, with a warning for each kind that cannot be listed. Does nothing for
    /// files.
    pub fn include_optional(&mut self, kinds: &[OptionalKind]) {
        let Some(live) = &self.live else { return };
        for kind in kinds {
            match live.list(kind) {
                Ok(objects) => objects.into_iter().for_each(|object| self.world.cluster.put(object.into())),
                Err(why) => output::warning(format_args!(
                    "the answer leaves {} out, which cannot be listed: {why}",
                    kind.plural
                )),
            }
        }
        self.world.control_plane.recount_quotas(&self.world.cluster);
    }

    /// Warns that the command had no pod to place, since an empty result is easily taken for success.
    pub fn warn_of_no_pods(&self, hint: &str) {
        let source = if self.live.is_some() { "the cluster has" } else { "the input yields" };
        output::warning(format_args!("{source} no pod to place{hint}"));
    }

    /// Where policies find their ConfigMaps.
    pub fn lookup(&self) -> Lookup {
        if let Some(live) = &self.live {
            return live.lookup();
        }
        Lookup::Given(self.world.cluster.objects("ConfigMap").cloned().collect())
    }

    /// Warns when the input lacks nodes or devices that its pods need, which makes every answer misleading.
    pub fn warn_of_incomplete_input(&self) {
        let cluster = &self.world.cluster;
        if cluster.node_count() == 0 && self.live.is_some() {
            return output::warning("the cluster has no nodes");
        }
        if cluster.node_count() == 0 {
            return output::warning("the input holds no nodes; add the output of `kubectl get nodes -o yaml`");
        }
        devices::warn_of_incomplete_input(cluster);
        let mut strays = cluster.objects(kind::POD).filter_map(|pod| Some((pod.key(), pod.resident_of()?)));
        if let Some((pod, node)) = strays.find(|(_, node)| cluster.row_of(node).is_none()) {
            let more = strays.filter(|(_, node)| cluster.row_of(node).is_none()).count();
            let more = if more == 0 { String::new() } else { format!(" (and {more} more like it)") };
            output::warning(format_args!("pod {pod} is on node {node}, which is not in the input{more}"));
        }
    }

    /// Finds the pod that `[NAMESPACE/]NAME` stands for: the pod of that name, or else a pod of the workload of that
    /// name.
    pub fn find_pod(&self, wanted: &str) -> anyhow::Result<Arc<Object>> {
        let cluster = &self.world.cluster;
        let (namespace, name) = wanted.split_once('/').unwrap_or((&self.namespace, wanted));
        let wanted = format!("{namespace}/{name}");
        let get = |name: &str| cluster.get(kind::POD, &Key::new(namespace, name));
        let of_dumped_workload = || {
            let pods =
                cluster.objects(kind::POD).filter(|pod| pod.namespace() == namespace && pod.workload().1 == name);
            pods.min_by_key(|pod| (!pod.is_pending(), pod.pod().finished))
        };
        if let Some(pod) = get(name).or_else(|| get(self.loaded.first_pods.get(&wanted)?)).or_else(of_dumped_workload) {
            return Ok(pod.clone());
        }

        let first_pod = self.loaded.first_pods.get(&wanted).map_or(name, String::as_str);
        let mut refusals = self.world.control_plane.refusals().iter();
        if let Some(refusal) = refusals.find(|refusal| refusal.key == Key::new(namespace, first_pod)) {
            return Err(bad_input(format!("{}: {}", refusal.origin, refusal.sentence())));
        }
        let pods = cluster.objects(kind::POD).map(|pod| pod.key().to_string());
        let known: Vec<String> = self.loaded.first_pods.keys().cloned().chain(pods).collect();
        let elsewhere =
            known.iter().map(String::as_str).find(|known| known.split_once('/').is_some_and(|(_, own)| own == name));
        let hint = elsewhere.or_else(|| closest(&wanted, known.iter().map(String::as_str)));
        let hint = hint.map(|known| format!("; did you mean {known}?")).unwrap_or_default();
        Err(bad_input(format!("there is no pod {wanted}, nor a workload of that name with pods{hint}")))
    }
}
