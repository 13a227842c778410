//! The manual as a whole: its links, its index and its length.

use std::fs;
use std::path::{Path, PathBuf};

use crate::page::{README, code_blocks};
use crate::support::repository;

/// What a newcomer can read in about two hours, counted as `wc -w` counts.
const MAX_WORDS: usize = 24_000;

fn files_in(directory: &str) -> Vec<PathBuf> {
    fs::read_dir(repository().join(directory)).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap()
}

fn without_code_blocks(page: &str) -> String {
    page.split("```").step_by(2).collect()
}

/// The anchors that GitHub gives a page's headings.
fn anchors(page: &str) -> Vec<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.chars().filter(|&letter| letter.is_alphanumeric() || "-_".contains(letter)).collect()
    };
    without_code_blocks(page).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

fn leads_somewhere(page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.to_owned() } else { page.with_file_name(file) };
    target.exists() && (anchor.is_empty() || anchors(&read(&target)).iter().any(|found| found == anchor))
}

#[test]
fn every_link_leads_to_a_file_and_a_heading_that_exist() {
    let folders = [files_in(""), files_in("examples/policies"), files_in("tests"), files_in("guest-plugins")].concat();
    let readmes = folders.iter().map(|folder| folder.join("README.md")).filter(|readme| readme.exists());
    let at_the_root = ["README.md", "CHANGELOG.md"].map(|name| repository().join(name));
    let mut links = 0;
    let mut broken = Vec::new();
    for page in files_in("docs").into_iter().chain(at_the_root).chain(readmes) {
        for rest in without_code_blocks(&read(&page)).split("](").skip(1) {
            let (link, _) = rest.split_once(')').unwrap();
            links += 1;
            if !link.starts_with("https://") && !leads_somewhere(&page, link) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(links > 100, "only {links} links were found");
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_links_every_page() {
    for page in files_in("docs") {
        let name = page.file_name().unwrap().to_str().unwrap();
        assert!(README.contains(&format!("](docs/{name})")), "{name}");
    }
}

#[test]
fn the_manual_stays_short() {
    let in_pages: usize = files_in("docs").iter().map(|page| read(page).split_whitespace().count()).sum();
    let words = in_pages + README.split_whitespace().count();
    assert!(words < MAX_WORDS, "the README and docs/ have {words} words");
}

/// These build the binary under test and start the tests, so no test can run them.
#[test]
fn ci_runs_the_readmes_first_commands() {
    let ci = read(&repository().join(".ci/run"));
    let (opening, _) = README.split_once("\n## ").unwrap();
    let lines = code_blocks(opening).flat_map(|(_, body)| body.lines());
    let commands = Vec::from_iter(lines.map(|line| line.split('#').next().unwrap().trim()));
    assert!(!commands.is_empty());
    for command in commands {
        assert!(ci.lines().any(|line| line == command), "{command}");
    }
}
