//! Puts back what a release stored in a cluster and on disk. See `tests/fixtures/README.md`.
//!
//! Last good versions are bound to the UID of their policy and to the address of the API server. A new control plane
//! changes both, so those two are replaced, and all else stays as it was written.

use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use wasched_sandbox::digest;

use crate::support::*;

/// A directory of fixtures, and the objects that have been created from it.
pub struct Stored<'a> {
    api: &'a Api,
    directory: PathBuf,
    /// Each object's UID in the fixtures, and in this cluster.
    uids: Vec<(String, String)>,
}

impl<'a> Stored<'a> {
    pub fn new(api: &'a Api, directory: &str) -> Self {
        Self { api, directory: repository().join(directory), uids: Vec::new() }
    }

    fn with_new_uids(&self, text: &str) -> String {
        self.uids.iter().fold(text.to_owned(), |text, (old, new)| text.replace(old, new))
    }

    /// Creates the objects in a file, each with its generation and its status.
    pub fn create(&mut self, file: &str) {
        let objects: Vec<Value> = serde_json::from_slice(&std::fs::read(self.directory.join(file)).unwrap()).unwrap();
        for stored in objects {
            let stored: Value = serde_json::from_str(&self.with_new_uids(&stored.to_string())).unwrap();
            let kind = stored["kind"].as_str().unwrap();
            let name = name_of(&stored);
            let mut created = self.api.create(stored.clone());
            if stored["metadata"]["generation"] == 2 && kind.ends_with("Policy") {
                // Only a change of the spec raises the generation.
                self.api.delete(kind, &name);
                self.api.create(stored.clone().with(json!({"spec": {"weight": 99}})));
                created = self.api.patch(kind, &name, json!({"spec": {"weight": stored["spec"]["weight"]}}));
            }
            if !stored["status"].is_null() {
                assert_eq!(self.api.patch_status(kind, &name, stored["status"].clone())["status"], stored["status"]);
            }
            let uid = |object: &Value| object["metadata"]["uid"].as_str().unwrap().to_owned();
            self.uids.push((uid(&stored), uid(&created)));
        }
    }

    /// Copies the last good versions of the policies that have been created into the cache directory of `wasched run`.
    pub fn fill_cache(&self, cache: &Path) {
        let file_name = |identity: String| digest(identity.as_bytes()).replace(':', "-");
        let target = cache.join("last-good").join(file_name(format!("{}/ run wasched", self.api.url)));
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&target).unwrap();
        for file in std::fs::read_dir(self.directory.join("last-good")).unwrap().map(Result::unwrap) {
            let content = std::fs::read(file.path()).unwrap();
            let (header, component) = content.split_at(content.iter().position(|&byte| byte == b'\n').unwrap());
            let header = str::from_utf8(header).unwrap();
            let name_for = |header: &str| {
                let declared = serde_json::from_str::<Value>(header).unwrap()["declared"].take();
                let id = name_of(&json!({"metadata": declared["id"]}));
                file_name(format!("{id} {}", declared["uid"].as_str().unwrap()))
            };
            assert_eq!(file.file_name(), *name_for(header), "this is not how the release named its files");
            let header = self.with_new_uids(header);
            std::fs::write(target.join(name_for(&header)), [header.as_bytes(), component].concat()).unwrap();
        }
    }
}

/// `[NAMESPACE/]NAME`.
fn name_of(object: &Value) -> String {
    let parts = ["namespace", "name"].into_iter().filter_map(|part| object["metadata"][part].as_str());
    parts.collect::<Vec<_>>().join("/")
}

/// Gives a cache directory of its own the code that other tests have compiled, which saves compiling the built-ins.
pub fn share_compiled_code(cache: &Path) {
    let shared = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache/wasched/compiled");
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(cache).unwrap();
    for file in std::fs::read_dir(shared).into_iter().flatten().flatten() {
        // This fails for directories and across file systems. wasched compiles whatever it does not find.
        let _ = std::fs::hard_link(file.path(), cache.join(file.file_name()));
    }
}

#[test]
fn last_good_versions_and_pushed_components_of_0_2_0_are_read() {
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    plane.install_crds();
    api.create(namespace("shop"));
    // Every stored policy rejects the west, which is roomier.
    api.create(node("east", 4).labelled("zone", "east"));
    api.create(node("west", 64).labelled("zone", "west"));
    let mut stored = Stored::new(api, "tests/fixtures/1.1.0/stored");
    stored.create("policies.json");
    stored.create("config-maps.json");
    let history = api.get("ClusterSchedulingPolicy", "kept")["status"]["history"].take();

    // The source of `kept` and `own` is gone. The disk holds only `own`, so `kept` has to come from its ConfigMaps.
    let files = Files::new();
    share_compiled_code(&files.path("cache"));
    stored.fill_cache(&files.path("cache"));
    let mut command = Wasched::command("run", &plane.kubeconfig(), &[]);
    command.env("WASCHED_CACHE_DIR", files.path("cache"));
    let _scheduler = Wasched::start(command).ready();
    for app in ["kept", "own", "pushed"] {
        api.create(pod(&format!("shop/{app}"), "1").labelled("app", app));
    }
    for app in ["kept", "own", "pushed"] {
        assert_eq!(api.wait_until_bound(&format!("shop/{app}")), "east", "{app}");
    }

    let is_unavailable = |policy: &Value| condition_in(&policy["status"], "Ready")["reason"] == "Unavailable";
    assert_eq!(api.wait_for("ClusterSchedulingPolicy", "kept", is_unavailable)["status"]["history"], history);
}
