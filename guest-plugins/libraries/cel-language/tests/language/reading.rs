//! What an evaluation asks of its variables.

use cel_language::Arena;

use crate::{assert_failures, assert_true, assert_values, compile, run};

#[test]
fn only_the_end_of_a_path_is_read() {
    let sources = [
        "device.attributes['gpu'].model",
        "has(device.attributes.gpu.model)",
        "'model' in device.attributes.gpu",
        "device.?attributes[?'gpu'].model.orValue('')",
        "device.attributes[params.key]['mo' + 'del']",
        "['model'].map(name, device.attributes.gpu[name])",
        "cel.bind(gpu, device.attributes.gpu, gpu.model)",
    ];
    for source in sources {
        assert_eq!(run(source).1, ["attributes/gpu/model"], "{source}");
    }
    assert_eq!(run("device.labels[?device.driver]").1, ["driver", "labels/gpu.example.com"]);
}

#[test]
fn a_path_ends_at_a_list() {
    assert_eq!(run("device.parts[0].name"), (Ok("'p0'".into()), vec!["parts".into()]));
    assert_eq!(run("20 in device.extra.list"), (Ok("true".into()), vec!["extra/list".into()]));
    // Only the evaluation finds that this key is an index.
    let (value, reads) = run("device.extra.grid[dyn(0)].a");
    assert_eq!((value, reads), (Ok("1".into()), vec!["extra/grid".into()]));
    assert_values(&[("device.extra.grid[?dyn(1)].a", "optional.none()")]);
}

#[test]
fn what_is_not_needed_is_not_read() {
    assert_eq!(run("device.driver != '' || device.extra.one == 1").1, ["driver"]);
    assert_eq!(run("cel.bind(n, size(device.parts), device.driver == '' ? n : 0)").1, ["driver"]);
    assert_eq!(run("cel.bind(n, size(device.parts), n + n)").1, ["parts"]);
    assert_eq!(run("device.free('memory')"), (Ok("80".into()), Vec::new()));
}

#[test]
fn a_declared_list_or_map_that_is_absent_is_empty() {
    assert_true(&[
        "size(device.labels) == 0 && !has(device.labels) && !has(device.labels.a) && !('a' in device.labels)",
        "device.parts.map(p, size(p.ports)) == [1, 0]",
        "device.parts.map(p, 'a' in p.limits.tags) == [true, false]",
        "device.parts.map(p, has(p.limits)) == [true, false]",
    ]);
    assert_failures(&[
        ("device.labels.a", "no such key 'a'"),
        ("device.parts[1].limits", "no such key 'limits'"),
        ("device.attributes.nic", "no such key 'nic'"),
        ("device.free('cores')", "in `device.free('cores')`: no such capacity"),
    ]);
}

#[test]
fn constant_paths_leave_out_computed_keys() {
    let arena = Arena::new();
    let source = "device.labels[device.driver] == device.attributes[params.key].model && has(device.driver)";
    assert_eq!(
        compile(source, &[], &arena).unwrap().constant_paths(0),
        [&["driver"][..], &["attributes", "gpu", "model"]]
    );
}
