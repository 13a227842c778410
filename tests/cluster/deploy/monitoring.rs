//! The alert rules and the dashboard, against a real Prometheus that scrapes `wasched run`.

use std::collections::BTreeSet;

use super::documents;
use crate::support::*;

const ALERTS: &str = "deploy/monitoring/alerts.yaml";
const DASHBOARD: &str = "deploy/monitoring/dashboard.json";

fn promtool(words: &str) -> Option<assert_cmd::Command> {
    let mut command = assert_cmd::Command::new(program("promtool")?);
    command.env_clear().current_dir(repository()).args(words.split(' ')).timeout(PATIENCE);
    Some(command)
}

/// An expression, and the labels that its alert's texts or its panel's legend show.
struct Query {
    expression: String,
    shown_labels: Vec<String>,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Each stretch of `text` that follows `start`, up to the next `end`.
fn between(text: &str, start: &str, end: char) -> Vec<String> {
    text.split(start).skip(1).map(|rest| rest.split(end).next().unwrap().to_owned()).collect()
}

fn alert_rules() -> Vec<Value> {
    let file = documents(&repository().join(ALERTS)).remove(0);
    items(&file["groups"]).flat_map(|group| items(&group["rules"])).cloned().collect()
}

fn alert_queries() -> Vec<Query> {
    let query = |rule: &Value| Query {
        expression: rule["expr"].as_str().unwrap().to_owned(),
        shown_labels: between(&rule["annotations"].to_string(), "$labels.", ' '),
    };
    alert_rules().iter().map(query).collect()
}

/// The dashboard's queries, with its variables filled in as Grafana would.
fn dashboard_queries() -> Vec<Query> {
    let text = std::fs::read_to_string(repository().join(DASHBOARD)).unwrap();
    let text = text.replace("$job", "wasched").replace("$__rate_interval", "1m").replace("$__range", "1h");
    let dashboard: Value = serde_json::from_str(&text).unwrap();
    let targets = items(&dashboard["panels"]).flat_map(|panel| items(&panel["targets"]));
    let query = |target: &Value| Query {
        expression: target["expr"].as_str().unwrap().to_owned(),
        shown_labels: between(target["legendFormat"].as_str().unwrap_or_default(), "{{", '}'),
    };
    let mut queries = Vec::from_iter(targets.map(query));
    for arguments in between(&text, "label_values(", ')') {
        let (metric, label) = arguments.split_once(", ").unwrap();
        queries.push(Query { expression: format!("{metric}{{{label}!=\"\"}}"), shown_labels: Vec::new() });
    }
    queries
}

impl Query {
    /// Its selectors, each made to match only series that have every label that the query names.
    fn strict_selectors(&self) -> Vec<String> {
        let expression = &self.expression;
        let groupings = [between(expression, " by (", ')'), between(expression, " on (", ')')].concat();
        let grouped = groupings.iter().flat_map(|list| list.split(", "));
        let named = Vec::from_iter(grouped.chain(self.shown_labels.iter().map(String::as_str)));

        let mut selectors = Vec::new();
        for (brace, _) in expression.match_indices('{') {
            let metric = expression[..brace].rsplit([' ', '(', '\n']).next().unwrap();
            let matchers = expression[brace + 1..].split('}').next().unwrap();
            // A negative matcher also matches a series that lacks its label.
            let matched = matchers.split(", ").map(|matcher| matcher.split(['=', '!']).next().unwrap());
            // The leader's gauge is joined to other series, and need not have their labels.
            let is_joined = metric == "leader_election_master_status" && expression.contains("unless");
            let required = named.iter().copied().filter(|label| !is_joined || ["job", "instance"].contains(label));
            let present = Vec::from_iter(required.chain(matched).map(|label| format!("{label}!=\"\"")));
            selectors.push(format!("{metric}{{{matchers}, {}}}", present.join(", ")));
        }
        let own_metrics = ["wasched_", "scheduler_", "leader_"].map(|prefix| expression.matches(prefix).count());
        let metrics = own_metrics.iter().sum::<usize>() + expression.matches("up{").count();
        assert_eq!(selectors.len(), metrics, "every metric needs a matcher for its job: {expression}");
        selectors
    }
}

#[test]
fn the_alerts_pass_their_cases_and_say_what_to_do() {
    let Some(mut check) = promtool(&format!("check rules {ALERTS}")) else { return };
    check.assert().success();
    promtool("test rules tests/cluster/deploy/alert-cases.yaml").unwrap().assert().success();
    for rule in alert_rules() {
        let texts = [&rule["labels"]["severity"], &rule["annotations"]["summary"], &rule["annotations"]["description"]];
        assert!(texts.iter().all(|text| text.is_string()), "{rule}");
    }
}

/// Brings about the series that exist only once something has happened.
fn keep_busy(api: &Api) {
    api.create(node("a", 4));
    let with_candidate = json!({"args": {"filter": "true"}, "candidate": {"args": {"filter": "false"}}});
    for (name, spec) in [("compared", with_candidate), ("absent", json!({"source": "configmap://default/absent/key"}))]
    {
        let usual = json!({"source": "builtin://cel", "podSelector": {"matchLabels": {"policy": name}}});
        api.create(object("ClusterSchedulingPolicy", name).with(json!({"spec": usual.with(spec)})));
    }
    api.wait_for("ClusterSchedulingPolicy", "compared", |policy| policy["status"]["candidate"].is_object());
    api.create(pod("placed", "1").labelled("policy", "compared"));
    api.create(pod("held", "1").labelled("policy", "absent"));
    api.create(pod("huge", "9"));
}

/// Starts a Prometheus that scrapes `target`, and returns it with its URL.
fn start_prometheus(target: &str, files: &Files) -> (Process, String) {
    let job = json!({"job_name": "wasched", "static_configs": [{"targets": [target.trim_start_matches("http://")]}]});
    let config = json!({"global": {"scrape_interval": "500ms"}, "scrape_configs": [job]});
    let address = format!("127.0.0.1:{}", free_port());
    let mut command = std::process::Command::new(program("prometheus").unwrap());
    command.env_clear().arg("--config.file").arg(files.write("prometheus.json", config.to_string()));
    command.arg("--storage.tsdb.path").arg(files.path("data")).args(["--web.listen-address", &address]);
    (Process::start(command), format!("http://{address}"))
}

#[test]
fn every_series_and_label_that_they_name_is_in_a_real_scrape() {
    let Some(_) = program("promtool").and(program("prometheus")) else { return };
    let Some(plane) = Plane::start() else { return };
    plane.install_crds();
    let files = Files::new();
    let recording = files.path("recording");
    let scheduler = Wasched::run(&plane.kubeconfig(), &["--leader-elect", "--record", recording.to_str().unwrap()]);
    let (_prometheus, url) = start_prometheus(&scheduler.url, &files);
    keep_busy(&plane.api);

    let evaluate = |expression: &str| -> Result<Vec<Value>, String> {
        let output = promtool(&format!("query -o json instant {url}")).unwrap().arg(expression).output().unwrap();
        serde_json::from_slice(&output.stdout).map_err(|_| String::from_utf8_lossy(&output.stderr).into_owned())
    };
    let queries = Vec::from_iter(alert_queries().into_iter().chain(dashboard_queries()));
    let selectors = BTreeSet::from_iter(queries.iter().flat_map(Query::strict_selectors));
    assert!(selectors.len() > 20, "{selectors:?}");
    for selector in &selectors {
        eventually(selector, || evaluate(selector)?.pop().ok_or("no series matches".to_owned()));
    }
    for query in &queries {
        evaluate(&query.expression).unwrap_or_else(|error| panic!("{}: {error}", query.expression));
    }
}
