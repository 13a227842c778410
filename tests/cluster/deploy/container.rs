//! Stands in for the kubelet: runs a container of the installed chart as a process.

use std::process::Command;

use crate::support::*;

/// Runs a Deployment's container under its service account, with its volumes under `root` and its listener on loopback.
pub fn launch(plane: &Plane, name: &str, root: &Files) -> Wasched {
    let template = plane.api.get("Deployment", &format!("system/{name}"))["spec"]["template"].take();
    let container = &template["spec"]["containers"][0];
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let each = |list: &Value| list.as_array().unwrap().clone();
    // The namespace admits only what the restricted standard allows.
    let pod_name = format!("system/{name}-{:x}", fastrand::u32(..));
    plane.api.create(object("Pod", &pod_name).with(json!({"spec": template["spec"]})));

    let mut mounts = Vec::new();
    for mount in each(&container["volumeMounts"]) {
        let path = text(&mount["mountPath"]);
        std::fs::create_dir_all(root.path(&path[1..])).unwrap();
        let volume = each(&template["spec"]["volumes"]).into_iter().find(|it| it["name"] == mount["name"]).unwrap();
        if let Some(source) = volume["configMap"]["name"].as_str() {
            for (key, content) in plane.api.get("ConfigMap", &format!("system/{source}"))["data"].as_object().unwrap() {
                root.write(&format!("{}/{key}", &path[1..]), text(content));
            }
        }
        mounts.push(path);
    }
    let relocate = |value: &str| {
        let is_mounted = mounts.iter().any(|mount| value.starts_with(mount));
        assert!(is_mounted || !value.starts_with('/'), "{value} is on no volume");
        if is_mounted { root.path(&value[1..]).display().to_string() } else { value.to_owned() }
    };

    let mut command: Command = wasched_process();
    for arg in each(&container["args"]).iter().map(text) {
        match arg.split_once('=') {
            Some(("--listen", at)) => assert_eq!(at, format!("0.0.0.0:{}", container["ports"][0]["containerPort"])),
            Some((flag, value)) => drop(command.arg(format!("{flag}={}", relocate(value)))),
            None => drop(command.arg(arg)),
        }
    }
    command.envs(each(&container["env"]).iter().map(|it| (text(&it["name"]), relocate(&text(&it["value"])))));
    let account = plane.service_account(&format!("system/{}", text(&template["spec"]["serviceAccountName"])));
    command.env("TMPDIR", relocate("/tmp")).env("KUBECONFIG", plane.kubeconfig_for(&account));
    let wasched = Wasched::start(command).ready();
    for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
        assert_eq!(container[probe]["httpGet"]["port"], container["ports"][0]["name"]);
        assert_eq!(wasched.get(&text(&container[probe]["httpGet"]["path"])).0, 200, "{probe}");
    }
    wasched
}
