//! What reads cost, and what one namespace can do to the reads of another.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Result, Scene, View};
use crate::{Access, AffinityKind, Cluster, Key, Object, PodRead, Requirement, Touch, kind};

const ATTACHMENT: &str = "Attachment.example.com";

fn object(kind: &str, namespace: &str, name: &str, spec: Value) -> Object {
    let (kind, api_version) =
        kind.split_once('.').map_or((kind, "v1".into()), |(kind, group)| (kind, format!("{group}/v1")));
    let metadata = json!({"namespace": namespace, "name": name, "labels": {"app": "web", "host": name}});
    Object::from_json(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})).unwrap()
}

fn add_nodes(cluster: &mut Cluster, numbers: impl Iterator<Item = usize>) {
    for number in numbers {
        cluster.apply(object(kind::NODE, "", &format!("n{number:02}"), json!({"taints": [{"key": "k"}]})));
    }
}

/// On each of the first nodes a pod with a claim and an affinity term, and an object that names and selects the node.
fn add_namespace(cluster: &mut Cluster, namespace: &str, pods: usize) {
    cluster.apply(object(kind::NAMESPACE, "", namespace, json!({})));
    for number in 0..pods {
        let node = format!("n{number:02}");
        let term =
            json!({"labelSelector": {"matchLabels": {"app": "web"}}, "namespaceSelector": {}, "topologyKey": "host"});
        let spec = json!({
            "nodeName": node,
            "containers": [{"name": "main", "resources": {"requests": {"cpu": "1"}}}],
            "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": node}}],
            "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}},
        });
        cluster.apply(object(kind::POD, namespace, &node, spec));
        cluster.apply(object(kind::CLAIM, namespace, &node, json!({"storageClassName": "fast"})));
        cluster.apply(object(
            ATTACHMENT,
            namespace,
            &node,
            json!({"node": node, "nodes": {"matchLabels": {"host": node}}}),
        ));
    }
}

/// The fuel that each sort of read takes.
fn prices(cluster: &Cluster, namespace: Option<&str>) -> Vec<u64> {
    let reads: [fn(&mut View) -> Result<()>; 12] = [
        |view| view.node_label(&view.all(), "host").map(drop),
        |view| view.node_field(&view.all(), "/spec/taints/0/key").map(drop),
        |view| view.taints(&view.batch()).map(drop),
        |view| view.requested(&view.all(), "cpu", 100).map(drop),
        |view| {
            let web = Requirement { key: "app".into(), operator: "In".into(), values: vec!["web".into()] };
            view.count_pods(&view.all(), &Arc::new(view.query(vec![web])?)).map(drop)
        },
        |view| {
            let mut query = view.query(Vec::new())?;
            view.in_namespaces(
                &mut query,
                Vec::new(),
                Some(vec![Requirement { key: "app".into(), operator: "Exists".into(), values: vec![] }]),
            )?;
            let pods = view.residents(&view.batch(), &Arc::new(query))?;
            view.text(&pods, "/spec/containers/*/name").map(drop)
        },
        |view| view.terms_selecting(&view.all(), AffinityKind::RequiredAntiAffinity).map(drop),
        |view| view.claims(&view.all()).and_then(|claims| view.users(&claims)).map(drop),
        |view| view.related(&view.all(), ATTACHMENT, "/spec/node").map(drop),
        |view| view.find(kind::CLAIM, "/spec/storageClassName", "fast".into()).map(drop),
        |view| {
            view.list(ATTACHMENT, None, Vec::new())
                .and_then(|all| view.follow(&all, "/spec/node", kind::CLAIM))
                .map(drop)
        },
        |view| {
            view.list(ATTACHMENT, None, Vec::new())
                .and_then(|all| view.selected_by(&view.all(), &all, "/spec/nodes"))
                .map(drop)
        },
    ];
    let pod = object(kind::POD, "own", "new", json!({}));
    let kinds = vec![kind::CLAIM.into(), ATTACHMENT.into()];
    let access = Access { namespace: namespace.map(String::from), kinds, node_fields: None };
    let batch = cluster.rows()[..3].into();
    let price = |read: fn(&mut View) -> Result<()>| {
        let mut view = View::new(Scene::new(cluster, &pod, &batch, 0), &access);
        *view.fuel() = u64::MAX;
        read(&mut view).unwrap();
        u64::MAX - *view.fuel()
    };
    reads.map(price).into()
}

fn plain_cluster() -> Cluster {
    let mut cluster = Cluster::default();
    add_nodes(&mut cluster, 0..30);
    add_namespace(&mut cluster, "own", 10);
    cluster
}

#[test]
fn a_read_costs_the_same_whatever_is_cached_and_whatever_came_and_went() {
    for namespace in [None, Some("own")] {
        let cluster = plain_cluster();
        let uncached = prices(&cluster, namespace);
        assert!(!uncached.contains(&0));
        assert_eq!(prices(&cluster, namespace), uncached);

        let mut worn = Cluster::default();
        add_nodes(&mut worn, (0..60).rev());
        add_namespace(&mut worn, "own", 20);
        prices(&worn, namespace);
        for number in 10..60 {
            let name = format!("n{number:02}");
            [kind::POD, kind::CLAIM, ATTACHMENT]
                .iter()
                .for_each(|kind| drop(worn.remove(kind, &Key::new("own", &name))));
            worn.remove(kind::NODE, &Key::new("", &format!("n{:02}", number.max(30))));
        }
        assert_eq!(prices(&worn, namespace), uncached);
    }
}

#[test]
fn a_tenants_read_costs_the_same_whatever_other_namespaces_hold() {
    let mut cluster = plain_cluster();
    let alone = [None, Some("own")].map(|namespace| prices(&cluster, namespace));
    add_namespace(&mut cluster, "other", 30);
    assert_eq!(prices(&cluster, Some("own")), alone[1]);
    assert_ne!(prices(&cluster, None), alone[0]);
}

/// A view of the tenant `own`, with this much fuel.
fn as_tenant<T>(cluster: &Cluster, fuel: u64, read: impl FnOnce(View) -> T) -> T {
    let pod = object(kind::POD, "own", "new", json!({}));
    let access = Access { namespace: Some("own".into()), kinds: vec![kind::CLAIM.into()], node_fields: None };
    let mut view = View::new(Scene::new(cluster, &pod, cluster.rows(), 0), &access);
    *view.fuel() = fuel;
    read(view)
}

#[test]
fn other_namespaces_claims_cannot_run_a_tenant_out_of_fuel() {
    let mut cluster = plain_cluster();
    for namespace in 0..50 {
        add_namespace(&mut cluster, &format!("{}-{namespace}", ["a", "z"][namespace % 2]), 1);
    }
    let found = as_tenant(&cluster, 25_000, |mut view| {
        let one_node_many_times = view.select_nodes(&view.batch(), &[0; 1000])?;
        view.claims(&one_node_many_times)
    });
    assert_eq!(found.unwrap().count(), 1000);
}

#[test]
fn only_its_own_namespaces_objects_touch_a_tenants_reads() {
    let mut cluster = plain_cluster();
    add_namespace(&mut cluster, "other", 1);
    let reads = as_tenant(&cluster, u64::MAX, |mut view| {
        view.claims(&view.all()).unwrap();
        view.find(kind::CLAIM, "/spec/storageClassName", "fast".into()).unwrap();
        view.take_reads()
    });
    for (namespace, expected) in [("other", Touch::Nothing), ("own", Touch::Everything)] {
        let tick = cluster.tick();
        cluster.remove(kind::CLAIM, &Key::new(namespace, "n00"));
        let touches = cluster.changes_since(tick).unwrap().map(|change| reads.touch(&cluster, change, |_| {}));
        assert_eq!(Vec::from_iter(touches), [expected; 2]);
    }
}

#[test]
fn terms_that_select_in_another_namespace_do_not_tell_pods_apart() {
    let labels_read = |term_namespace: &str| {
        let selector = json!({"matchLabels": {"pod-name": "x"}});
        let term = json!({"labelSelector": selector, "namespaces": [term_namespace], "topologyKey": "host"});
        let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
        let mut cluster = plain_cluster();
        cluster.apply(object(kind::POD, "own", "picky", json!({"nodeName": "n00", "affinity": affinity})));
        as_tenant(&cluster, u64::MAX, |mut view| {
            view.terms_selecting(&view.all(), AffinityKind::RequiredAntiAffinity).unwrap();
            view.take_reads().of_pod().iter().filter(|read| matches!(read, PodRead::Field(_))).count()
        })
    };
    assert_eq!([labels_read("other"), labels_read("own")], [1, 2]);
}
