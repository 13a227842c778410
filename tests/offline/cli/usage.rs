//! Help, completions, `plugin list`, and readers that go away.

use serde_json::json;

use super::{BIN_PACKING, SHOP};
use crate::support::{assert_contains, json, process, stderr, stdout, wasched};

#[test]
fn version_names_the_contract() {
    let package =
        include_str!("../../../wit/policy.wit").lines().find_map(|line| line.strip_prefix("package ")).unwrap();
    assert_contains(&stdout(wasched().arg("--version")), package.trim_end_matches(';'));
}

#[test]
fn examples_in_help_that_use_the_checkout_run() {
    for command in ["", "schedule", "explain", "capacity", "compare", "audit"] {
        let help = stdout(wasched().args(command.split_whitespace()).arg("--help"));
        let examples: Vec<&str> = help
            .lines()
            .filter_map(|line| line.strip_prefix("  wasched "))
            .filter(|line| line.contains("examples/clusters/"))
            .collect();
        assert!(!examples.is_empty(), "{help}");
        for example in examples {
            wasched().args(example.split_whitespace()).assert().success();
        }
    }
}

#[test]
fn every_command_has_examples_with_flags_that_exist() {
    let mut commands = vec![String::new()];
    let mut seen = 0;
    while let Some(command) = commands.pop() {
        let help = stdout(wasched().args(command.split_whitespace()).arg("--help"));
        let section = |title| help.lines().skip_while(move |line| *line != title).take_while(|line| !line.is_empty());
        let below = section("Commands:").filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
        commands.extend(below.filter(|name| !["", "help"].contains(name)).map(|name| format!("{command} {name}")));

        let examples: Vec<_> = section("Examples:").filter_map(|line| Some(line.split_once("wasched ")?.1)).collect();
        assert!(!examples.is_empty(), "{help}");
        for example in examples {
            // With `--help` last, what comes before it is checked and not run.
            let parts =
                example.split(['>', ')', '|', '#', '&']).next().unwrap().split('\'').zip([false, true].repeat(9));
            let words = parts.flat_map(|(part, is_quoted)| part.split(move |c| c == ' ' && !is_quoted));
            let words = words.filter(|word| !word.is_empty());
            wasched().args(words).arg("--help").assert().success();
        }
        seen += 1;
    }
    assert!(seen > 10, "{seen}");
}

#[test]
fn wrong_usage_exits_2() {
    assert_contains(&stderr(wasched().arg("shedule"), 2), "schedule");
    assert_contains(&stderr(wasched().args(["schedule", "-f", SHOP, "-o", "xml"]), 2), "table, json, yaml");
}

#[test]
fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        assert_contains(&stdout(wasched().args(["completions", shell])), "fail-on-pending");
    }
}

#[test]
fn plugin_list_shows_every_built_in_by_default() {
    let listing = json(wasched().args(["plugin", "list"]));
    let mut listed: Vec<&str> =
        listing["plugins"].as_array().unwrap().iter().map(|plugin| plugin["name"].as_str().unwrap()).collect();
    let mut built_in: Vec<&str> = wasched_builtins::names_in_profiles().collect();
    listed.sort_unstable();
    built_in.sort_unstable();
    assert_eq!(listed, built_in);
}

#[test]
fn plugin_list_follows_the_configuration() {
    let listing = json(wasched().args(["plugin", "list", "--config", BIN_PACKING]));
    let plugin = |name: &str| {
        let plugin = listing["plugins"].as_array().unwrap().iter().find(|plugin| plugin["name"] == name)?;
        Some(json!([plugin["hooks"], plugin["weight"]]))
    };
    assert_eq!(plugin("NodeResourcesFit"), Some(json!([["filter", "score"], 5])));
    assert_eq!(plugin("PodTopologySpread"), Some(json!([["filter"], null])));
    assert_eq!(plugin("NodeResourcesBalancedAllocation"), None);
}

#[test]
fn closed_pipes_do_not_change_the_status() {
    for (words, status) in [
        ("schedule -f examples/clusters/shop --fail-on-pending", 3),
        ("completions bash", 0),
        ("schedule -f absent", 2),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = process();
        command.args(words.split_whitespace()).stdout(writer.try_clone().unwrap()).stderr(writer);
        assert_eq!(command.status().unwrap().code(), Some(status), "{words}");
    }
}
