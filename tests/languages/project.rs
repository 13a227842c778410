//! Projects in temporary directories, and the surroundings in which their toolchains run.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, fs};

use assert_cmd::Command;
use serde_json::{Value, json};

use crate::support::{Files, repository};

/// The probe in Rust, for tests that any language would serve. It lacks the hooks for groups, so a tenant may use it.
pub static PROBE: LazyLock<PathBuf> = LazyLock::new(|| {
    let component = scratch().join("probe.wasm");
    let project = Project::probe_named("common probe", "rust");
    let source = fs::read_to_string(project.path("src/lib.rs")).unwrap();
    project.write("src/lib.rs", source.replace("mod groups;", "").replace(", Grouper, Proposer", ""));
    project.plugin("build").arg("--out").arg(&component).assert().success();
    component
});

fn scratch() -> &'static Path {
    Path::new(env!("CARGO_TARGET_TMPDIR"))
}

/// Whether a language's toolchain is on PATH. If it is not, this says so, and under CI it fails.
pub fn has_toolchain(language: &str) -> bool {
    let programs: &[&str] = match language {
        "rust" => &["cargo"],
        "python" => &["componentize-py"],
        "js" => &["jco"],
        "go" => &["go"],
        _ => &["zig", "python-zig"],
    };
    let path = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&path).any(|directory| programs.iter().any(|name| directory.join(name).is_file()));
    if !found {
        let why = format!("{} is not on PATH; run the tests with tools/test", programs[0]);
        assert!(env::var_os("CI").is_none(), "{why}");
        eprintln!("skipped: {why}");
    }
    found
}

/// A program that keeps the caller's environment, as toolchains need, and finds the `wasched` under test and no cluster.
pub fn as_author(program: impl AsRef<OsStr>, directory: &Path) -> Command {
    let binaries = Path::new(env!("CARGO_BIN_EXE_wasched")).parent().unwrap().to_owned();
    let path = env::var_os("PATH").unwrap_or_default();
    let mut command = Command::new(program);
    command.current_dir(directory).timeout(Duration::from_secs(1800));
    command.env("PATH", env::join_paths([binaries].into_iter().chain(env::split_paths(&path))).unwrap());
    command.env("KUBECONFIG", "/dev/null").env_remove("KUBERNETES_SERVICE_HOST");
    command.env("WASCHED_CACHE_DIR", scratch().join("cache/wasched/compiled"));
    // The built-ins are compiled there, and so are the SDK's dependencies already.
    command.env("CARGO_TARGET_DIR", scratch().with_file_name("guests"));
    command.env_remove("RUSTFLAGS").env_remove("CARGO_ENCODED_RUSTFLAGS").env_remove("VIRTUAL_ENV");
    command
}

/// A project that is removed when this is dropped.
pub struct Project {
    files: Files,
    name: String,
}

impl Project {
    /// What `wasched plugin new` makes. Projects in Rust share a target directory, so their names must differ.
    pub fn new(name: &str, language: &str) -> Self {
        let project = Self { files: Files::new(), name: name.to_owned() };
        let mut new = as_author(env!("CARGO_BIN_EXE_wasched"), &project.files.path(""));
        new.args(["plugin", "new", name, "--lang", language]).assert().success();
        project
    }

    /// A scaffold whose policy and cases are replaced by those in `probes`.
    pub fn probe(language: &str) -> Self {
        Self::probe_named(&format!("probe in {language}"), language)
    }

    fn probe_named(name: &str, language: &str) -> Self {
        let project = Self::new(name, language);
        let probes = repository().join("tests/languages/probes");
        if language == "js" {
            fs::remove_file(project.path("policy.js")).unwrap();
        }
        let sources = if language == "rust" { "src" } else { "" };
        for entry in fs::read_dir(probes.join(language).join(sources)).unwrap().map(Result::unwrap) {
            fs::copy(entry.path(), project.path(sources).join(entry.file_name())).unwrap();
        }
        fs::copy(probes.join("cases.yaml"), project.path("cases.yaml")).unwrap();
        project
    }

    /// One language's directory of an example in the checkout, with the files that its languages share.
    pub fn copy_of(example: &str, language: &str) -> Self {
        let project = Self { files: Files::new(), name: "example".to_owned() };
        let example = repository().join(example);
        copy_files(&example, &project.path(""), false);
        copy_files(&example.join(language), &project.path(""), true);
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.files.path(&self.name).join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        self.files.write(&format!("{}/{name}", self.name), content)
    }

    /// Writes `mine.json`: a cluster policy that runs the project's component with these arguments.
    pub fn write_policy(&self, args: Value) {
        let policy = json!({
            "apiVersion": "wasched.io/v1alpha1",
            "kind": "ClusterSchedulingPolicy",
            "metadata": {"name": "mine"},
            "spec": {"source": "policy.wasm", "args": args},
        });
        self.write("mine.json", policy.to_string());
    }

    /// The binary, in the project's directory.
    pub fn wasched(&self) -> Command {
        as_author(env!("CARGO_BIN_EXE_wasched"), &self.path(""))
    }

    /// One of the subcommands of `wasched plugin`, in the project's directory.
    pub fn plugin(&self, subcommand: &str) -> Command {
        let mut command = self.wasched();
        command.args(["plugin", subcommand]);
        command
    }
}

/// What a contributor's own build has left in the checkout is not copied.
fn copy_files(from: &Path, to: &Path, with_directories: bool) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let name = entry.file_name();
        if [".wasched", "target", "policy.wasm"].iter().any(|built| name == *built) {
            continue;
        }
        if !entry.path().is_dir() {
            fs::copy(entry.path(), to.join(name)).unwrap();
        } else if with_directories {
            copy_files(&entry.path(), &to.join(name), true);
        }
    }
}
