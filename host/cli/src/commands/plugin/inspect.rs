//! `wasched plugin inspect`: shows what a component exports, imports and says about itself.

use std::collections::BTreeSet;
use std::process::ExitCode;

use serde::Serialize;
use serde_json::Value;
use wasched_sandbox::{Hook, Setup};

use super::author::{ComponentArg, arguments};
use super::schema_table::schema_table;
use crate::exit::bad_input;
use crate::output::{self, Output, amount, printable};

/// Show a component's hooks, arguments and needs, contract version, imports, size and digest
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  wasched plugin inspect mine.wasm
  wasched plugin inspect builtin://cel --args '{score: \"50\"}' -o json")]
pub struct Args {
    #[command(flatten)]
    component: ComponentArg,
    /// Check these arguments, given as a map in YAML or JSON, and show what applies under them
    #[arg(long, value_name = "MAP", value_parser = arguments)]
    args: Option<String>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Report<'a> {
    name: Option<&'a str>,
    version: Option<&'a str>,
    hooks: Vec<&'static str>,
    /// A JSON Schema.
    arguments: Option<&'a Value>,
    kinds: &'a BTreeSet<String>,
    node_fields: &'a BTreeSet<String>,
    accounts_for: &'a BTreeSet<String>,
    publishes: &'a BTreeSet<String>,
    needs_published: &'a BTreeSet<String>,
    contract: &'a str,
    size: usize,
    digest: &'a str,
    imports: &'a [String],
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let component = self.component.load()?;
        let setup = Setup { args: self.args.clone().unwrap_or_else(|| "{}".into()), ..Setup::default() };
        let plugin = component.described(&setup).unwrap_or_else(|failure| {
            output::warning(format_args!("it cannot be loaded: asked to describe itself, it {failure}"));
            component.clone()
        });
        let description = plugin.description();
        if self.args.is_some() {
            // Grant the plugin the kinds that it needs, so that only its arguments can fail the check.
            let mut granted = setup.clone();
            granted.access.kinds.extend(description.kinds.iter().cloned());
            plugin.validate(&granted).map_err(|failure| bad_input(format!("with these --args, it {failure}")))?;
        }
        let with_hooks = if self.args.is_some() { &plugin } else { &component };
        let report = Report {
            name: description.name.as_deref(),
            version: description.version.as_deref(),
            hooks: with_hooks.hooks().map(Hook::name).collect(),
            arguments: description.arguments.as_ref(),
            kinds: &description.kinds,
            node_fields: &description.node_fields,
            accounts_for: &description.accounts_for,
            publishes: &description.publishes,
            needs_published: &description.needs_published,
            contract: plugin.contract_version(),
            size: plugin.size(),
            digest: plugin.digest(),
            imports: plugin.imports(),
        };
        self.output.print(&report, || describe(&report))?;
        Ok(ExitCode::SUCCESS)
    }
}

fn describe(report: &Report) -> String {
    let joined = |names: &BTreeSet<String>| Vec::from_iter(names.iter().map(String::as_str)).join(", ");
    let name = report.name.into_iter().chain(report.version).collect::<Vec<_>>().join(" ");
    let imports: Vec<_> = report.imports.iter().map(|name| printable(name)).collect();
    let facts = [
        ("Name:", name),
        ("Hooks:", report.hooks.join(", ")),
        ("Kinds:", joined(report.kinds)),
        ("Of nodes:", joined(report.node_fields)),
        ("Accounts:", joined(report.accounts_for)),
        ("Publishes:", joined(report.publishes)),
        ("Subscribes:", joined(report.needs_published)),
        ("Contract:", format!("wasched:policy@{}", report.contract)),
        ("Size:", amount("memory", report.size as i64)),
        ("Digest:", report.digest.to_owned()),
    ];
    let given = facts.iter().filter(|(_, fact)| !fact.is_empty());
    let mut text: String = given.map(|(title, fact)| format!("{title:<11}{}\n", printable(fact))).collect();
    text += &format!("Imports:   {}\n", if imports.is_empty() { "none".into() } else { imports.join("\n           ") });
    text.extend(report.arguments.and_then(schema_table).map(|table| format!("\n{table}")));
    text
}
