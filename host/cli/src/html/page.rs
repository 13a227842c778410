//! The frame of a report, and the cards and tables in it. A page has no scripts, and loads nothing.

use std::path::Path;

use anyhow::Context;

use super::charts::{self, Group};
use super::escape::escape;

/// The most rows in one table. Browsers are slow on very long tables, and `-o json` has every row.
const MOST_ROWS: usize = 1000;
/// The most groups of bars in one chart.
pub const MOST_BARS: usize = 20;

/// Writes a page. `legend` has the name and the description of each side, and `sections` are HTML.
pub fn write(path: &Path, title: &str, legend: &[(&str, &str)], sections: &[String]) -> anyhow::Result<()> {
    let line = |(index, (name, description)): (usize, &(&str, &str))| {
        format!(r#"<p><b class="s{index}">■ {}:</b> {}</p>"#, escape(name), escape(description))
    };
    let legend: String = legend.iter().enumerate().map(line).collect();
    let page = format!(
        r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
{}</style>
<h1>{title}</h1>
{legend}
{}
</html>
"#,
        include_str!("style.css"),
        sections.join("\n")
    );
    std::fs::write(path, page).with_context(|| format!("cannot write the report to {}", path.display()))
}

pub fn card(title: &str, body: &str) -> String {
    format!(r#"<div class="card"><h3>{}</h3>{body}</div>"#, escape(title))
}

/// Returns a card with a bar chart of the first [`MOST_BARS`] groups. Without `full`, the longest bar fills its track.
pub fn bar_card(title: &str, groups: &[Group], full: Option<f64>) -> String {
    let longest = groups.iter().flat_map(|group| &group.bars).map(|(value, _)| *value).fold(0.0, f64::max);
    let chart = charts::bars(title, &groups[..groups.len().min(MOST_BARS)], full.unwrap_or(longest));
    card(title, &(chart + &left_out(groups.len(), MOST_BARS)))
}

fn left_out(total: usize, shown: usize) -> String {
    if total <= shown {
        return String::new();
    }
    format!("<p>The first {shown} of {total} are shown; <code>-o json</code> has the rest.</p>")
}

pub fn table<const N: usize>(headings: [&str; N], rows: Vec<[String; N]>) -> String {
    let line = |tag: &str, cells: [&str; N]| {
        format!("<tr>{}</tr>\n", cells.map(|cell| format!("<{tag}>{}</{tag}>", escape(cell))).concat())
    };
    let body: String = rows.iter().take(MOST_ROWS).map(|row| line("td", row.each_ref().map(String::as_str))).collect();
    format!(
        r#"<div class="card"><table>{}{body}</table>{}</div>"#,
        line("th", headings),
        left_out(rows.len(), MOST_ROWS)
    )
}
