//! `--policy-dir`, in a cluster that has no CRDs.

use std::fs;
use std::os::unix::fs::symlink;

use super::*;

/// Does something to the files, and waits until one more version is in force.
#[track_caller]
fn swap(wasched: &Wasched, change: impl FnOnce()) {
    let swaps = || wasched.log().matches("policy is in force").count();
    let before = swaps();
    change();
    wait_until("a new version", || swaps() > before);
}

#[test]
fn a_directory_is_followed_through_mount_updates_editors_and_restarts() {
    let Some(plane) = two_disks() else { return };
    let api = &plane.api;
    let files = Files::new();
    let manifest = |name: &str, disk: &str| policy(name, "rule.wasm", require(disk)).to_string();
    // As the kubelet does: a new hidden directory, to which one link is then turned.
    let mount = |stamp: &str, disk: &str, edition: u8| {
        files.write(&format!("mounted/..{stamp}/rule.yaml"), manifest("shop/mounted", disk));
        files.write(&format!("mounted/..{stamp}/rule.wasm"), puppet(edition));
        let earlier = fs::canonicalize(files.path("mounted/..data"));
        symlink(format!("..{stamp}"), files.path("mounted/..data_tmp")).unwrap();
        fs::rename(files.path("mounted/..data_tmp"), files.path("mounted/..data")).unwrap();
        earlier.into_iter().for_each(|earlier| fs::remove_dir_all(earlier).unwrap());
    };
    mount("1", "ssd", 0);
    for name in ["rule.yaml", "rule.wasm"] {
        symlink(format!("..data/{name}"), files.path(&format!("mounted/{name}"))).unwrap();
    }
    let edited = files.write("edited/rule.yaml", manifest("bank/edited", "ssd"));
    files.write("edited/rule.wasm", puppet(0));
    let start = || {
        let mut command = Wasched::command("run", &plane.kubeconfig(), &[]);
        command.current_dir(files.path("")).args(["--policy-dir", "mounted", "--policy-dir", "edited"]);
        Wasched::start(command).ready()
    };
    let early = [(); 6].map(|()| api.pod_of("shop", "any"));
    let mut wasched = start();
    assert_eq!(early.map(|pod| api.wait_until_bound(&pod)), ["ssd"; 6]);
    assert_placed_on(api, "bank", "any", "ssd");
    let has = |wasched: &Wasched, name: &str, edition: u8| {
        wasched.metric("wasched_policy_in_force", &[name, &digest(&puppet(edition))]) == 1.0
    };

    swap(&wasched, || mount("2", "hdd", 1));
    wait_until("the mounted component", || has(&wasched, "shop/mounted", 1));
    assert_placed_on(api, "shop", "any", "hdd");

    // One editor renames a new file over the old one, and another moves the old one away first.
    swap(&wasched, || {
        fs::rename(files.write("edited/.rule.yaml.swp", manifest("bank/edited", "nvme")), &edited).unwrap()
    });
    let refused = api.pod_of("bank", "any");
    api.wait_until_refused(&refused, "lacked the label");
    fs::rename(&edited, files.path("edited/rule.yaml~")).unwrap();
    fs::write(&edited, manifest("bank/edited", "hdd")).unwrap();
    assert_eq!(api.wait_until_bound(&refused), "hdd");

    swap(&wasched, || drop(files.write("edited/rule.wasm", puppet(1))));
    wait_until("the changed component", || has(&wasched, "bank/edited", 1));
    files.write("edited/rule.wasm", &puppet(0)[..5000]);
    wasched.wait_for_log("cut short");
    fs::write(&edited, "spec: [").unwrap();
    wait_until("the broken file to be noticed", || wasched.metric("wasched_policy_file_problems", &[]) == 1.0);
    assert_placed_on(api, "bank", "any", "hdd");

    wasched.kill();
    let wasched = start();
    assert_placed_on(api, "bank", "any", "hdd");
    assert!(has(&wasched, "bank/edited", 1));
    assert_contains(&wasched.log(), "edited/rule.yaml");
    fs::remove_file(&edited).unwrap();
    wait_until("the policy to go", || !has(&wasched, "bank/edited", 1));

    plane.install_crds();
    api.declare(policy("shop/mounted", "configmap://code/p.wasm", json!({})));
    api.assert_refused("shop/mounted", "InvalidSpec", "a policy in the scheduler's directory has this name");
    assert_placed_on(api, "shop", "any", "hdd");
}
