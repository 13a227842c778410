//! Inputs that are not plain manifests: kustomizations, charts, dumps with logs, and stray files.

use crate::{Outcome, assert_refused, load, object, pod, try_with};

/// Reads `path` within a directory that holds these files.
fn read(files: &[(&str, &str)], path: &str) -> Result<Outcome, String> {
    let directory = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let file = directory.path().join(name);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, text).unwrap();
    }
    let outcome = try_with(|loader| loader.read_path(&directory.path().join(path)));
    outcome.map_err(|error| error.replace(&format!("{}/", directory.path().display()), ""))
}

#[test]
fn kustomization_or_chart_is_refused_with_the_command_that_renders_it() {
    let web = pod("");
    for (marker, path, command) in [
        ("app/kustomization.yaml", "app", "`kubectl kustomize app`"),
        ("app/kustomization.yml", "", "`kubectl kustomize app`"),
        ("app/Kustomization", "", "`kubectl kustomize app`"),
        ("app/kustomization.yaml", "app/kustomization.yaml", "`kubectl kustomize app`"),
        ("app/Chart.yaml", "", "`helm template app`"),
        ("app/Chart.yaml", "app/Chart.yaml", "`helm template app`"),
    ] {
        let files = [(marker, "name: app"), ("app/parts/web.yaml", &web)];
        let error = read(&files, path).unwrap_err();
        assert!(error.contains(command), "{error}");
        assert_eq!(read(&files, "app/parts/web.yaml").unwrap().names("Pod"), ["web"], "a file that is named is read");
    }
    assert_refused("{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component}", "kubectl kustomize");
    assert_refused("{{- if .Values.web }}\nkind: Pod\n{{- end }}\n", "render it first, as with `helm template`");
    assert_refused("kind: Pod\nspec:\n  {{- toYaml . | nindent 2 }}\n  a: b\n", "render it first");
}

#[test]
fn stray_documents_in_a_directory_are_skipped_with_a_warning() {
    for stray in [
        r#"[{"verbs": ["get"]}]"#,
        r#"["a", 1, [true]]"#,
        r#"{"type": "array", "items": {"type": "string"}}"#,
        r#"{"items": [{"id": 1}]}"#,
        r#"{"kind": "report", "spec": "v2"}"#,
        r#"{"apiVersion": 1, "datasources": []}"#,
        r#"{"metadata": {"version": 3}, "cells": []}"#,
        "7",
    ] {
        let outcome = read(&[("stray.json", stray), ("web.yaml", &pod(""))], "").unwrap();
        assert_eq!(outcome.names("Pod"), ["web"]);
        outcome.assert_warns("skipped, since it is not a Kubernetes object");
    }
}

#[test]
fn object_that_only_lacks_its_kind_or_version_is_no_stray() {
    for (field, line) in [("kind", "kind: Pod\n"), ("apiVersion", "apiVersion: v1\n")] {
        let error = read(&[("web.yaml", &pod("").replace(line, ""))], "").unwrap_err();
        assert!(error.contains(&format!("{field}: is required")), "{error}");
    }
}

#[test]
fn kind_or_version_with_spaces_is_refused_and_one_that_no_cluster_has_gets_a_warning() {
    assert_refused(object("v1", "' Node '", "a", ""), "kind: \" Node \": must be written in ASCII, without spaces");
    assert_refused(object("example.com/v1", "\"Widget\\t\"", "a", ""), "without spaces");
    assert_refused(object("'apps/v1 '", "Deployment", "a", ""), "apiVersion: \"apps/v1 \"");
    load(object("v1", "Machine", "a", "")).assert_warns("kind: \"Machine\": no cluster has this kind in v1");
}

#[test]
fn logs_of_a_cluster_info_dump_are_passed_over_whatever_they_hold() {
    let list = |name: &str| {
        format!(
            r#"{{"kind": "PodList", "apiVersion": "v1", "items": [{{"metadata": {{"name": "{name}", "uid": "{name}"}}, "spec": {{"containers": [{{"name": "a"}}]}}}}]}}"#
        )
    };
    let log = [
        b"==== START logs for container a of pod default/a ====\n".as_slice(),
        list("logged").as_bytes(),
        b"\n\xff\0 {{ no line break",
        b"==== END logs for container a of pod default/a ====\n",
    ]
    .concat();
    for separator in ["\n", "\n---\n"] {
        let dump =
            [list("a").as_bytes(), b"\n", &log, separator.as_bytes(), list("b").as_bytes(), b"\n", &log].concat();
        assert_eq!(load(dump).names("Pod"), ["a", "b"]);
    }
}

#[test]
fn text_that_is_neither_utf_8_nor_marked_is_refused_with_the_cure() {
    let unmarked: Vec<u8> = pod("").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_refused(unmarked, "line 1 is not UTF-8 text; unpack the file if it is compressed, or else save it as UTF-8");
    assert_refused(b"\x1f\x8b\x08\0\0\0", "unpack the file if it is compressed");
}
