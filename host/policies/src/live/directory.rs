//! Polls the manifests in policy directories, and their components' files, for changes.
//!
//! Polling works on every file system and through the swapped links of a mounted ConfigMap. Editors write in several
//! steps, so a file is read only once it has stopped changing, and a policy is dropped only after a delay.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use wasched_manifests::InputError;
use wasched_sandbox::printable;

use crate::candidate::read_candidate;
use crate::fetch::signature_path;
use crate::files::{error_in, list, read_file};
use crate::object::{Declared, PolicyId};
use crate::source::Source;

pub const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// How long a policy stays after its manifest has gone.
const REMOVAL_DELAY: Duration = Duration::from_secs(2);

/// A file's inode, size and change time, which differ after any write. `None` if the file does not exist.
pub type FileStamp = Option<(u64, u64, i64, i64)>;
/// The stamps of a component's file and of its signature's file.
pub type ComponentStamps = [FileStamp; 2];

/// The stamps of the stable version and of the candidate, indexed by `Role as usize`.
fn stamps_of_versions(declared: &Declared) -> [ComponentStamps; 2] {
    let stamps = |version: &Declared| match version.source() {
        Ok(Source::File(component)) => [stamp(&component), stamp(&signature_path(&component))],
        _ => ComponentStamps::default(),
    };
    let candidate = read_candidate(declared).and_then(Result::ok);
    [stamps(declared), candidate.map(|(candidate, _)| stamps(&candidate)).unwrap_or_default()]
}

pub fn stamp(path: &Path) -> FileStamp {
    path.metadata().ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

/// The contents of all policy directories.
#[derive(Clone, Default, PartialEq)]
pub struct Listing {
    pub policies: BTreeMap<PolicyId, (Declared, [ComponentStamps; 2])>,
    /// Messages about unreadable files, and about policies that are declared twice.
    pub problems: BTreeSet<String>,
    /// The files with problems that may hold a rule of which no version is in force.
    pub unenforced: BTreeSet<PathBuf>,
}

#[derive(Default)]
struct Manifest {
    /// The file's stamp at the last poll.
    seen: FileStamp,
    /// The file's stamp when it was last read, if it ever was.
    read: Option<FileStamp>,
    /// The file's policies, including earlier ones that stand in while it cannot be parsed.
    policies: Vec<Declared>,
    problem: Option<InputError>,
    /// Whether the file has a problem for which no earlier policy stands in.
    is_unenforced: bool,
}

impl Manifest {
    /// Reads the file if it has changed and then stayed the same for one poll. `at_once` skips that wait.
    fn poll(&mut self, path: &Path, at_once: bool) {
        let now = stamp(path);
        let is_settled = std::mem::replace(&mut self.seen, now) == now;
        if self.read == Some(now) || !(is_settled || at_once) {
            return;
        }
        let parsed = match read_file(path) {
            Ok(documents) => documents.iter().map(|document| Declared::of_document(document, "default")).collect(),
            Err(error) => vec![Err(error)],
        };
        let mut policies = Vec::new();
        let mut problem = None;
        for declared in parsed {
            match declared {
                // A manifest that was exported from a cluster loses its UID, and counts as this file's.
                Ok((declared, _)) => {
                    policies.push(Declared { uid: String::new(), file: Some(path.into()), ..declared })
                }
                Err(error) => problem = Some(error),
            }
        }
        // Editors and shells create a file before they write to it, which is no reason to hold pods.
        let is_being_created = !at_once && now.is_some_and(|(_, length, ..)| length == 0);
        let mut is_unenforced = false;
        if problem.is_some() {
            // The unreadable part may be any of the file's earlier policies, so they all stay.
            self.policies.retain(|earlier| policies.iter().all(|declared| declared.id != earlier.id));
            is_unenforced = self.is_unenforced || (self.policies.is_empty() && !is_being_created);
            policies.append(&mut self.policies);
        }
        *self = Self { seen: now, read: Some(now), policies, problem, is_unenforced };
    }
}

pub struct Directories {
    roots: Vec<PathBuf>,
    manifests: BTreeMap<PathBuf, Manifest>,
    /// For each policy, when it was last found and its component's stamps then.
    found: BTreeMap<PolicyId, (Instant, [ComponentStamps; 2])>,
    listing: Listing,
}

impl Directories {
    /// Reads the directories for the first time. `earlier` are last good versions, which stand in for the policies of a
    /// manifest that cannot be parsed. Without them, such a manifest is an error.
    pub fn open(roots: Vec<PathBuf>, earlier: Vec<Declared>) -> Result<(Self, Listing), InputError> {
        roots.iter().try_for_each(|root| list(root).map(drop))?;
        let mut manifests = BTreeMap::<PathBuf, Manifest>::new();
        for declared in earlier {
            if let Some(file) = declared.file.clone() {
                manifests.entry(file).or_default().policies.push(declared);
            }
        }
        let mut directories = Self { roots, manifests, found: BTreeMap::new(), listing: Listing::default() };
        let (_, first_error) = directories.scan(true, Instant::now());
        if let Some(error) = first_error {
            return Err(error);
        }
        let listing = directories.listing.clone();
        Ok((directories, listing))
    }

    /// Gives each new listing to `deliver`, on a thread of its own, until that returns false.
    pub fn follow(mut self, deliver: impl Fn(Listing) -> bool + Send + 'static) {
        if self.roots.is_empty() {
            return;
        }
        std::thread::spawn(move || {
            loop {
                std::thread::sleep(POLL_INTERVAL);
                let (has_changed, _) = self.scan(false, Instant::now());
                if has_changed && !deliver(self.listing.clone()) {
                    return;
                }
            }
        });
    }

    /// Polls every file. Returns whether the listing has changed, and the problem of the first unenforced file.
    fn scan(&mut self, at_once: bool, now: Instant) -> (bool, Option<InputError>) {
        let mut first_error = None;
        let mut paths = BTreeSet::new();
        let mut next = Listing::default();
        for root in &self.roots {
            match list(root) {
                Ok(found) => paths.extend(found),
                Err(error) => {
                    paths.extend(self.manifests.keys().filter(|path| path.starts_with(root)).cloned());
                    next.problems.insert(error.to_string());
                }
            }
        }
        self.manifests.retain(|path, _| paths.contains(path));
        for path in paths {
            let manifest = self.manifests.entry(path.clone()).or_default();
            manifest.poll(&path, at_once);
            next.problems.extend(manifest.problem.as_ref().map(InputError::to_string));
            if manifest.is_unenforced {
                next.unenforced.insert(path.clone());
                first_error = first_error.or(manifest.problem.clone());
            }
            for declared in &manifest.policies {
                if let Some((first, _)) = next.policies.get(&declared.id) {
                    let first_file = first.file.as_ref().unwrap_or(&path).display();
                    let manner = if first.body == declared.body { "" } else { ", differently," };
                    let error = error_in(&path, &format!("{} is also defined{manner} in {first_file}", declared.id));
                    next.problems.insert(error.to_string());
                    if first.body != declared.body {
                        next.unenforced.insert(path.clone());
                        first_error.get_or_insert(error);
                    }
                    continue;
                }
                let stamps = stamps_of_versions(declared);
                // A ConfigMap mount swaps a manifest and its component together. Waiting for both keeps the old spec
                // from running with the new component.
                let seen = self.found.insert(declared.id.clone(), (now, stamps));
                let is_settled =
                    seen.is_none_or(|(_, earlier)| earlier == stamps) && manifest.read == Some(manifest.seen);
                let earlier = self.listing.policies.get(&declared.id).filter(|_| !is_settled);
                next.policies.insert(declared.id.clone(), earlier.cloned().unwrap_or((declared.clone(), stamps)));
            }
        }
        self.found.retain(|_, (when, _)| now.duration_since(*when) < REMOVAL_DELAY);
        for (id, earlier) in self.listing.policies.iter().filter(|(id, _)| self.found.contains_key(id)) {
            next.policies.entry(id.clone()).or_insert_with(|| earlier.clone());
        }
        for problem in next.problems.difference(&self.listing.problems) {
            tracing::error!(problem = printable(problem), "a policy file cannot be used");
        }
        let has_changed = next != self.listing;
        self.listing = next;
        (has_changed, first_error)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    struct Watched {
        root: tempfile::TempDir,
        directories: Directories,
        now: Instant,
    }

    fn manifest(weight: u32) -> String {
        let head = "apiVersion: wasched.io/v1alpha1\nkind: ClusterSchedulingPolicy\nmetadata: {name: a}";
        format!("{head}\nspec: {{source: a.wasm, weight: {weight}}}")
    }

    impl Watched {
        fn new() -> Self {
            let root = tempfile::tempdir().unwrap();
            fs::write(root.path().join("a.yaml"), manifest(1)).unwrap();
            let (directories, _) = Directories::open(vec![root.path().into()], Vec::new()).unwrap();
            Self { root, directories, now: Instant::now() }
        }

        /// The policy's weight after each of some scans, or 0 where there is no policy.
        fn weights(&mut self, scans: usize) -> Vec<u32> {
            let scan = |_| {
                self.now += POLL_INTERVAL;
                self.directories.scan(false, self.now);
                self.directories
                    .listing
                    .policies
                    .values()
                    .map(|(policy, _)| crate::spec::read_spec(policy).unwrap().weight)
                    .sum()
            };
            (0..scans).map(scan).collect()
        }
    }

    #[test]
    fn a_policy_stays_while_an_editor_renames_and_rewrites_its_file_and_goes_when_that_is_deleted() {
        let mut watched = Watched::new();
        let path = watched.root.path().join("a.yaml");
        fs::rename(&path, path.with_extension("yaml~")).unwrap();
        assert_eq!(watched.weights(2), [1, 1]);
        fs::write(&path, "").unwrap();
        assert_eq!(watched.weights(2), [1, 1]);
        fs::write(&path, manifest(2)).unwrap();
        assert_eq!(watched.weights(2), [1, 2]);
        fs::remove_file(&path).unwrap();
        assert_eq!(watched.weights(11), [2, 2, 2, 2, 2, 2, 2, 2, 2, 0, 0]);
    }

    #[test]
    fn a_new_component_waits_for_a_manifest_that_is_changing_too() {
        let mut watched = Watched::new();
        let has_component =
            |watched: &Watched| watched.directories.listing.policies.values().any(|it| it.1[0][0].is_some());
        fs::write(watched.root.path().join("a.wasm"), "").unwrap();
        assert_eq!(watched.weights(1), [1]);
        fs::write(watched.root.path().join("a.yaml"), manifest(20)).unwrap();
        assert_eq!((watched.weights(1), has_component(&watched)), (vec![1], false));
        assert_eq!((watched.weights(1), has_component(&watched)), (vec![20], true));
    }

    #[test]
    fn a_file_or_directory_that_cannot_be_read_keeps_its_policies_and_is_reported() {
        let mut watched = Watched::new();
        for damaged in ["", "spec: ["] {
            fs::write(watched.root.path().join("a.yaml"), damaged).unwrap();
            assert_eq!(watched.weights(20), [1; 20]);
            assert!(watched.directories.listing.problems.iter().any(|problem| problem.contains("a.yaml")));
        }
        fs::remove_dir_all(watched.root.path()).unwrap();
        assert_eq!(watched.weights(20), [1; 20]);
        assert!(watched.directories.listing.problems.iter().any(|problem| problem.contains("cannot list")));
    }
}
