//! How problems with files reach the user. The loader's own tests cover each kind of problem.

use super::{config, given, in_shop, node, pod};
use crate::guests::PUPPET;
use crate::support::{Files, assert_contains, json, repository, stderr, wasched};

#[test]
fn bad_manifest_exits_2_naming_file_object_field_and_value() {
    let files = Files::new();
    let path = files.write("web.yaml", pod("web", "2 cores", ""));
    let error = stderr(wasched().args(["schedule", "-f"]).arg(&path), 2);
    let expected =
        "web.yaml:2: Pod default/web: spec.containers[0].resources.requests.cpu: \"2 cores\": not a quantity";
    assert_contains(&error, expected);
}

#[test]
fn absent_or_empty_input_exits_2() {
    assert_contains(&stderr(wasched().args(["schedule", "-f", "absent.yaml"]), 2), "absent.yaml: cannot read it");
    assert_contains(&stderr(&mut given("# nothing\n---\n", "schedule"), 2), "holds no nodes, pods or other objects");
}

#[test]
fn warning_that_explains_an_error_is_shown_with_it() {
    let error = stderr(&mut given(pod("web", "1", "").replace("containers", "contaners"), "schedule"), 2);
    assert_contains(
        &error,
        "warning: standard input:2: Pod default/web: spec.contaners: unknown field; did you mean \"containers\"?",
    );
    assert_contains(&error, "error: standard input:2: Pod default/web: spec.containers: is required");
}

#[test]
fn gaps_in_the_cluster_get_a_warning() {
    assert_contains(&stderr(&mut given(pod("p", "1", ""), "schedule"), 0), "the input holds no nodes");
    let stray = node("a", 1) + &pod("p", "1", "nodeName: b");
    assert_contains(&stderr(&mut given(stray, "schedule"), 0), "pod default/p is on node b, which is not in the input");
}

#[test]
fn output_of_powershell_is_read_from_standard_input() {
    let text = format!("\u{feff}{}", (node("a", 1) + &pod("p", "0.5", "")).replace('\n', "\r\n"));
    let bytes: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(json(&mut given(bytes, "schedule"))["summary"]["allocation"]["cpu"]["requested"], 500);
}

#[test]
fn example_clusters_load_without_warnings() {
    for entry in repository().join("examples/clusters").read_dir().unwrap() {
        assert_eq!(stderr(wasched().args(["schedule", "-f"]).arg(entry.unwrap().path()), 0), "");
    }
}

#[test]
fn arguments_that_a_plugin_refuses_exit_2() {
    let files = Files::new();
    let path = files.write(
        "config.yaml",
        config("{pluginConfig: [{name: NodeResourcesFit, args: {scoringStrategy: {type: Fullest}}}]}"),
    );
    let error = stderr(in_shop("schedule").arg("--config").arg(path), 2);
    assert_contains(&error, "config.yaml: profiles[0].pluginConfig[NodeResourcesFit].args: ");
    assert_contains(&error, "Fullest");
}

#[test]
fn setting_that_is_not_honoured_is_named() {
    let files = Files::new();
    let path = files.write("config.yaml", config("{percentageOfNodesToScore: 5}"));
    assert_contains(
        &stderr(in_shop("schedule").arg("--config").arg(path), 0),
        "profiles[0].percentageOfNodesToScore: 5: not honoured",
    );
}

#[test]
fn plugin_file_runs_under_its_own_name() {
    let run = json(in_shop("schedule").arg("--plugin").arg(&*PUPPET));
    assert!(run["summary"]["policies"]["puppet"]["calls"].as_u64().unwrap() > 0);
}

#[test]
fn unusable_plugin_file_exits_2() {
    let files = Files::new();
    let path = files.write("notes.wasm", "text");
    assert_contains(&stderr(in_shop("schedule").arg("--plugin").arg(path), 2), "notes.wasm: it is not WebAssembly");
    assert_contains(&stderr(&mut in_shop("schedule --plugin absent.wasm"), 2), "absent.wasm");
}
