//! Encodings, syntaxes, lists, directories and limits.

use std::io::Read;

use serde_json::{Value, json};
use wasched_cluster::Cluster;
use wasched_manifests::{Loader, Origin, parse_documents};

use crate::{assert_refused, load, object, pod, try_load, try_with};

fn json_pod(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {"containers": [{"name": "main"}]}})
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

fn parse(text: &str) -> Value {
    parse_documents("in.yaml", text.as_bytes()).unwrap().remove(0).value
}

#[test]
fn every_encoding_gives_the_same_objects() {
    // Long enough that characters of every width straddle the reader's chunks.
    let mut object = json_pod("web");
    object["metadata"]["annotations"] = json!({"note": "aé→🙂x".repeat(30_000)});
    for text in [format!("{object:#}\n"), format!("# YAML\n{object:#}\n")] {
        let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        for bytes in [
            text.clone().into_bytes(),
            marked.clone().into_bytes(),
            utf16(&marked, u16::to_le_bytes),
            utf16(&marked, u16::to_be_bytes),
        ] {
            assert!(load(bytes).one("Pod")["metadata"]["annotations"] == object["metadata"]["annotations"]);
        }
    }
}

#[test]
fn every_kind_of_list_gives_its_items_in_order() {
    let a = json_pod("a");
    let b = json_pod("b");
    let bare = |name: &str| json!({"metadata": {"name": name}, "spec": a["spec"]});
    let list = |kind: &str, items: Value| json!({"apiVersion": "v1", "kind": kind, "items": items}).to_string();
    for text in [
        list("List", json!([a, null, b])),
        list("PodList", json!([bare("a"), bare("b")])),
        list("PodList", json!([bare("a"), b])),
        list("List", json!([{"apiVersion": "v1", "kind": "PodList", "items": [bare("a")]}, b])),
        json!([a, b]).to_string(),
        format!("{a}\n---\n{b}"),
        format!("{a}\n---\n# Source: chart/templates/empty.yaml\n---\n---\n{b}\n...\n---\nkind: List\nitems:\n"),
    ] {
        assert_eq!(load(&text).names("Pod"), ["a", "b"], "{text}");
        assert_eq!(load(format!("---\n{text}")).names("Pod"), ["a", "b"], "as YAML: {text}");
    }
    assert_eq!(load(format!("{a}\n{b}{}", json_pod("c"))).names("Pod"), ["a", "b", "c"]);
}

#[test]
fn items_of_a_dump_arrive_before_the_list_has_been_read() {
    let mut item = json_pod("a");
    item["metadata"]["uid"] = "1".into();
    for start in [format!("{{\"items\": [{item}, "), format!("items:\n- {item}\n- b\n- ")] {
        let mut cluster = Cluster::default();
        let cut_short = Loader::new("default", &mut cluster).read("in", format!("{start}{{").as_bytes());
        assert!(cut_short.is_err());
        assert_eq!(cluster.pending_pods().len(), 1, "{start}");
    }
}

#[test]
fn yaml_means_what_it_does_to_kubectl() {
    assert_eq!(
        parse("[yes, Off, 'no', 0644, 0x1f, 1_000, 1e3, 0.5, -2, 1.2.3, 500m, 2026-01-01, ~, !!str 1, .inf, +, 3.0]"),
        json!([
            true,
            false,
            "no",
            420,
            31,
            1000,
            1000,
            0.5,
            -2,
            "1.2.3",
            "500m",
            "2026-01-01",
            null,
            "1",
            ".inf",
            "+",
            3
        ])
    );
    let merged = parse("a: &a {x: 1, z: 1}\nb: &b {x: 2, w: 2}\nc: {z: 3, <<: [*a, *b]}");
    assert_eq!(merged["c"], json!({"x": 1, "z": 3, "w": 2}));
}

#[test]
fn null_fields_count_as_absent() {
    let outcome = load(pod(
        "affinity: null, tolerations: [null], volumes: , containers: [{name: a, resources: {limits: {cpu: }}}]",
    ));
    assert_eq!(outcome.one("Pod")["spec"].get("affinity"), None);
    assert_eq!(outcome.one("Pod")["spec"]["containers"][0]["resources"], json!({"limits": {}}));
    assert_eq!(outcome.warnings, [""; 0]);
}

#[test]
fn null_among_a_selectors_values_is_the_empty_text() {
    let spread = "maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule";
    let selector = "labelSelector: {matchExpressions: [{key: a, operator: NotIn, values: [~]}]}";
    let outcome =
        load(pod(&format!("containers: [{{name: a}}], topologySpreadConstraints: [{{{spread}, {selector}}}]")));
    let selector = &outcome.one("Pod")["spec"]["topologySpreadConstraints"][0]["labelSelector"];
    assert_eq!(selector["matchExpressions"][0]["values"], json!([""]));
}

#[test]
fn other_kinds_pass_but_secrets_and_policies_do_not() {
    let outcome = load(
        object("serving.knative.dev/v1", "Service", "a", "spec: 7")
            + &object("v1", "ConfigMap", "b", "")
            + &object("v1", "Secret", "c", "")
            + &object("wasched.io/v1alpha1", "ClusterSchedulingPolicy", "d", "")
            + "---\n{apiVersion: example.com/v1, kind: Nameless}",
    );
    assert_eq!(outcome.objects.len(), 3, "with the namespace");
    assert_eq!(outcome.one("Service")["spec"], 7);
    assert_eq!(outcome.one("ConfigMap")["metadata"]["namespace"], "default");
    assert_eq!(outcome.policies[0].origin.to_string(), "in.yaml:8: ClusterSchedulingPolicy d");
}

#[test]
fn directory_is_read_at_any_depth_and_each_file_once() {
    let directory = tempfile::tempdir().unwrap();
    let write = |name: &str, text: String| {
        let path = directory.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    };
    write("b/deep.YML", json_pod("b").to_string());
    write("a.json", json_pod("a").to_string().replace("\"name\":\"a\"", "\"generateName\":\"a\""));
    write(".git/c.yaml", json_pod("c").to_string());
    write("README.md", "# not YAML: [".to_owned());
    write("values.yaml", "replicas: 3".to_owned());
    #[cfg(unix)]
    std::os::unix::fs::symlink(directory.path(), directory.path().join("loop")).unwrap();

    let outcome = try_with(|loader| {
        loader.read_path(directory.path())?;
        loader.read_path(&directory.path().join("a.json"))
    })
    .unwrap();
    assert_eq!(outcome.names("Pod").iter().map(|name| &name[..1]).collect::<String>(), "ab");
    assert!(outcome.warnings[0].contains("values.yaml:1: skipped"), "{:?}", outcome.warnings);
}

#[test]
fn broken_text_is_refused_with_its_line() {
    assert_refused("kind: Pod\nmetadata:\n  name: a\n labels: {}\n", "in.yaml:4: not valid YAML");
    assert_refused(b"kind: Pod\n# caf\xe9\n", "line 2 is not UTF-8");
    assert_refused("{\"kind\": \"List\", \"items\": [\n{\"kind\":", "line 2 column 8; is the file cut short?");
    assert_refused("metadata:\n  name: {{ .Values.name }}\n", "in.yaml:2: a key is not text; if this is a template");
    assert_refused("{\"items\": []}\n{\"items\": []}\n{\"items\": [oops]}", "at line 3 column");
    assert_refused("NAME READY\nweb 1/1\n", "not a Kubernetes object");
    assert_refused(pod("") + &pod("nodeName: a").replace("---\n", ""), "is a `---` missing");
}

#[test]
fn repeated_key_gets_a_warning_and_the_last_counts() {
    let outcome = load(pod("nodeName: a, nodeName: b"));
    assert_eq!(outcome.one("Pod")["spec"]["nodeName"], "b");
    assert_eq!(
        outcome.warnings,
        ["in.yaml:2: line 5: \"nodeName\" is given twice, with different values; the last one counts"]
    );
}

#[test]
fn nesting_is_accepted_up_to_the_limit_and_refused_past_it() {
    let nested = |depth| {
        format!(
            r#"{{"apiVersion": "a.io/v1", "kind": "A", "metadata": {{"name": "a"}}, "x": {}{}}}"#,
            "[".repeat(depth),
            "]".repeat(depth)
        )
    };
    for start in ["", "---\n"] {
        assert_eq!(load(format!("{start}{}", nested(100))).objects.len(), 1);
        assert_refused(format!("{start}{}", nested(101)), "deeper than the limit of 100");
        assert!(try_load(format!("{start}{}", nested(100_000))).is_err());
    }
}

#[test]
fn aliases_cannot_multiply_without_bound() {
    let mut text = "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n".to_owned();
    for level in 1..12 {
        text += &format!("a{level}: &a{level} [{}]\n", vec![format!("*a{}", level - 1); 10].join(", "));
    }
    assert_refused(text, "more than the limit of 1000000 values");
    assert_refused("a: &a [*a]", "an alias refers to a value that holds it");
}

#[test]
fn endless_input_is_refused() {
    let endless = |start: &'static [u8], byte| {
        try_with(|loader| loader.read("in", start.chain(std::io::repeat(byte)))).unwrap_err()
    };
    assert!(endless(b"{\"kind\": \"", b'x').contains("one object is larger than the limit of 32 MiB"));
    assert!(endless(b"", 0).contains("not UTF-8"));
}

#[test]
fn file_over_the_size_limit_is_refused_unread() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len((16 << 30) + 1).unwrap();
    assert!(try_with(|loader| loader.read_path(file.path())).unwrap_err().contains("larger than the limit of 16 GiB"));
}

fn pointers(value: &Value, at: String, found: &mut Vec<String>) {
    match value {
        Value::Object(map) => {
            map.iter().for_each(|(key, value)| pointers(value, format!("{at}/{}", key.replace('/', "~1")), found))
        }
        Value::Array(list) => {
            list.iter().enumerate().for_each(|(index, value)| pointers(value, format!("{at}/{index}"), found))
        }
        _ => {}
    }
    found.push(at);
}

#[test]
fn any_value_in_any_field_loads_or_is_refused_by_name() {
    let documents = parse_documents("in", &include_bytes!("every-kind.yaml")[..]).unwrap();
    try_odd_values(&documents.into_iter().map(|document| document.value).collect());
}

/// As [`try_odd_values`], for each document beside the one after it.
pub fn try_odd_values_in_each_document(text: &str) {
    let documents = parse_documents("in", text.as_bytes()).unwrap();
    for pair in documents.windows(2).chain([&documents[documents.len() - 1..]]) {
        try_odd_values(&pair.iter().map(|document| document.value.clone()).collect());
    }
}

/// Puts values of every type in each field in turn.
fn try_odd_values(sample: &Value) {
    let mut fields = Vec::new();
    pointers(sample, String::new(), &mut fields);
    for field in fields {
        for odd in [json!(null), json!(""), json!(-1), json!([[]]), json!({"x": {}})] {
            let mut input = sample.clone();
            *input.pointer_mut(&field).unwrap() = odd;
            if let Err(error) = try_with(|loader| loader.add(&Origin::file("in.yaml"), input)) {
                assert!(error.starts_with("in.yaml"), "{field}: {error}");
            }
        }
    }
}

#[test]
fn sample_of_every_kind_loads_without_warnings() {
    let outcome = load(include_bytes!("every-kind.yaml"));
    assert_eq!((outcome.all("Pod").len(), outcome.warnings), (8, vec![]));
}
