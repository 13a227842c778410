//! The Helm chart, the plain manifests, the Dockerfile, monitoring, and upgrades from earlier releases.

mod container;
mod guards;
mod installed;
mod monitoring;
mod stored;
mod upgrade;

use std::path::Path;

use crate::support::*;

const CHART: &str = "deploy/helm/wasched";
const MANIFESTS: &str = "deploy/manifests.yaml";
const PEER: &str = "extender.allowFrom[0].ipBlock.cidr=192.0.2.0/28";

/// helm with these words. It finds no settings of this machine.
fn helm(words: &str) -> Option<assert_cmd::Command> {
    let mut command = assert_cmd::Command::new(program("helm")?);
    command.env_clear().env("HOME", Path::new(env!("CARGO_TARGET_TMPDIR")).join("home")).current_dir(repository());
    command.args(words.split_whitespace()).timeout(PATIENCE);
    Some(command)
}

fn documents(path: &Path) -> Vec<Value> {
    wasched_manifests::read_documents(path).unwrap().into_iter().map(|document| document.value).collect()
}

#[test]
fn the_plain_manifests_are_the_rendered_chart() {
    let words = format!("template wasched {CHART} --namespace kube-system");
    let Some(mut render) = helm(&words) else { return };
    let files = Files::new();
    let rendered = documents(&files.write("rendered.yaml", stdout(&mut render)));
    assert!(!rendered.is_empty());
    assert!(documents(&repository().join(MANIFESTS)) == rendered, "out of date; run: helm {words} > {MANIFESTS}");
}

#[test]
fn the_chart_passes_lint_and_refuses_bad_values() {
    let Some(mut lint) = helm(&format!("lint --strict {CHART} --set extender.enabled=true,{PEER}")) else { return };
    lint.assert().success();
    for (values, part) in [
        ("scheduler.replcas=3", "replcas"),
        ("scheduler.gangHold=soon", "gangHold"),
        ("policies.settings.signingKey[0]=key", "signingKey"),
        ("policies.settings.namespaces.shop.maxBudget.feul=1G", "feul"),
        ("scheduler.enabled=false", "nothing would run"),
        ("extender.enabled=true", "extender.allowFrom is required"),
        ("cacheVolume.hostPath.path=/cache,cacheClaimTemplate.storageClassName=fast", "not both"),
        ("policies.extraKinds[0].apiGroup=,policies.extraKinds[0].resources={secrets}", "no policy may read Secrets"),
        ("policies.extraKinds[0].apiGroup=,policies.extraKinds[0].resources={*}", "pattern"),
        // A role without names would open every Secret of the namespace.
        ("policies.pullSecrets[0].namespace=shop", "names"),
    ] {
        assert_contains(&stderr(&mut helm(&format!("template wasched {CHART} --set {values}")).unwrap(), 1), part);
    }
}

#[test]
fn the_image_is_of_this_version_toolchain_and_user() {
    let read = |path| std::fs::read_to_string(repository().join(path)).unwrap();
    let dockerfile = read("deploy/Dockerfile");
    let toolchain = read("rust-toolchain.toml");
    let channel = toolchain.lines().find_map(|line| line.strip_prefix("channel = ")).unwrap().trim_matches('"');
    assert_contains(&dockerfile, &format!("FROM rust:{channel}-"));

    let objects = documents(&repository().join(MANIFESTS));
    let pod = &objects.iter().find(|object| object["kind"] == "Deployment").unwrap()["spec"]["template"]["spec"];
    let image = concat!("wasched:", env!("CARGO_PKG_VERSION"));
    assert_eq!(pod["containers"][0]["image"], image);
    assert_contains(&dockerfile, &format!("-t {image} "));
    assert_contains(&dockerfile, &format!("\nUSER {}:", pod["securityContext"]["runAsUser"]));
}

#[test]
fn replicas_can_always_mount_their_cache() {
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    let install = |values: &str| {
        let mut command = helm(&format!("upgrade --install wasched {CHART} --set {values}"))?;
        command.arg("--kubeconfig").arg(plane.kubeconfig());
        Some(command)
    };
    for (mode, rule) in
        [("ReadWriteOnce", "podAffinity"), ("ReadWriteMany", "podAntiAffinity"), ("ReadWriteOncePod", "")]
    {
        let name = mode.to_lowercase();
        let spec = json!({"accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}});
        api.create(object("PersistentVolumeClaim", &name).with(json!({"spec": spec})));
        let Some(mut command) = install(&format!("cacheVolume.persistentVolumeClaim.claimName={name}")) else { return };
        if rule.is_empty() {
            assert_contains(&stderr(&mut command, 1), "use cacheClaimTemplate");
            continue;
        }
        stdout(&mut command);
        let affinity = api.get("Deployment", "wasched-scheduler")["spec"]["template"]["spec"]["affinity"].take();
        assert_eq!(Vec::from_iter(affinity.as_object().unwrap().keys()), [rule]);
    }

    stdout(&mut install("cacheClaimTemplate.resources.requests.storage=2Gi").unwrap());
    assert!(api.try_get("Deployment", "wasched-scheduler").is_none());
    let claim = "{.spec.replicas}{..volumeClaimTemplates[0].metadata.name}{..accessModes}{..requests.storage}";
    let shown = stdout(&mut plane.kubectl(&format!("get statefulset wasched-scheduler -o jsonpath={claim}")));
    assert_eq!(shown, r#"2cache["ReadWriteOnce"]2Gi"#);

    stdout(&mut plane.kubectl("delete statefulset wasched-scheduler"));
    stdout(&mut install("scheduler.recording.claimTemplate.resources.requests.storage=1Gi").unwrap());
    let shown = stdout(&mut plane.kubectl(&format!("get statefulset wasched-scheduler -o jsonpath={claim}")));
    assert_eq!(shown, r#"2recording["ReadWriteOnce"]1Gi"#);
}
