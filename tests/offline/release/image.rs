//! The container image that `tools/image` makes, around the binary under test.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use assert_cmd::Command;
use serde_json::{Value, json};
use wasched_sandbox::digest;

use crate::support::{Files, assert_contains, json, repository, stderr, stdout};

/// Mounts what an engine would into the root `$0`, and runs the rest of the arguments.
const MOUNT: &str = r#"mkdir -p "$0/proc" "$0/dev" && : >"$0/dev/null" &&
    mount -t proc proc "$0/proc" && mount --bind /dev/null "$0/dev/null" && exec "$@""#;

/// An image whose layers are unpacked in the directory `root`.
struct Image {
    files: Files,
    /// The user, entry point and environment.
    config: Value,
}

fn build(directory: &Path) -> Vec<u8> {
    let mut command = Command::new(repository().join("tools/image"));
    let path = stdout(command.env("WASCHED_BINARY", env!("CARGO_BIN_EXE_wasched")).arg(directory));
    assert_eq!(Path::new(path.trim()), directory.join(concat!("wasched-", env!("CARGO_PKG_VERSION"), "-image.tar")));
    std::fs::read(path.trim()).unwrap()
}

fn untar(archive: Vec<u8>, directory: &Path) {
    std::fs::create_dir_all(directory).unwrap();
    stdout(Command::new("tar").args(["-xp", "--numeric-owner"]).current_dir(directory).write_stdin(archive));
}

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().unwrap().iter().map(|text| text.as_str().unwrap())
}

impl Image {
    /// Follows the index to the layers, and checks each blob against its descriptor.
    fn unpack(archive: Vec<u8>, files: Files) -> Self {
        untar(archive, &files.path("layout"));
        let read = |name: &str| std::fs::read(files.path("layout").join(name)).unwrap();
        let parse = |bytes: Vec<u8>| serde_json::from_slice::<Value>(&bytes).unwrap();
        let path_of =
            |descriptor: &Value| format!("blobs/{}", descriptor["digest"].as_str().unwrap().replace(':', "/"));
        let blob = |descriptor: &Value| {
            let bytes = read(&path_of(descriptor));
            assert_eq!([&descriptor["digest"], &descriptor["size"]], [&json!(digest(&bytes)), &json!(bytes.len())]);
            bytes
        };
        assert_eq!(parse(read("oci-layout")), json!({"imageLayoutVersion": "1.0.0"}));
        let manifest = parse(blob(&parse(read("index.json"))["manifests"][0]));
        let mut config = parse(blob(&manifest["config"]));
        let layers = manifest["layers"].as_array().unwrap();
        for layer in layers {
            untar(blob(layer), &files.path("root"));
        }
        assert_eq!(config["rootfs"]["diff_ids"], Value::from_iter(layers.iter().map(|layer| layer["digest"].clone())));
        let for_docker = json!([{
            "Config": path_of(&manifest["config"]),
            "RepoTags": [concat!("wasched:", env!("CARGO_PKG_VERSION"))],
            "Layers": Vec::from_iter(layers.iter().map(path_of)),
        }]);
        assert_eq!(parse(read("manifest.json")), for_docker);
        Self { config: config["config"].take(), files }
    }

    /// The entry point with these arguments, as the image's user, with nothing of this machine but `/dev/null`.
    fn run(&self, words: &str) -> Command {
        let root = self.files.path("root");
        let (user, group) = self.config["User"].as_str().unwrap().split_once(':').unwrap();
        let mut command = in_namespaces();
        command.args(["sh", "-c", MOUNT]).arg(&root).args(["env", "-i"]).args(texts(&self.config["Env"]));
        command.arg("unshare").arg("--root").arg(&root);
        if rustix::process::geteuid().is_root() {
            command.args(["--setuid", user, "--setgid", group]);
        } else {
            command.args(["--map-user", user, "--map-group", group]);
        }
        command.args(texts(&self.config["Entrypoint"])).args(words.split(' '));
        command
    }
}

/// Runs its arguments where they may mount, and where their mounts end with them.
fn in_namespaces() -> Command {
    let mut command = Command::new("unshare");
    if !rustix::process::geteuid().is_root() {
        command.arg("--map-root-user");
    }
    command.args(["--mount", "--pid", "--kill-child"]).timeout(Duration::from_secs(600));
    command
}

#[test]
fn the_image_is_reproducible_equals_the_dockerfile_and_schedules_as_the_charts_user() {
    if Command::new("dpkg-query").arg("--version").ok().is_err()
        || in_namespaces().args(["--mount-proc", "true"]).ok().is_err()
    {
        let problem = "the image needs Debian or Ubuntu, and its test the right to make namespaces";
        assert!(std::env::var_os("CI").is_none(), "{problem}");
        return writeln!(std::io::stderr(), "skipped: {problem}").unwrap();
    }
    let files = Files::new();
    let archive = build(&files.path("first"));
    assert!(archive == build(&files.path("second")), "two builds differ");
    let image = Image::unpack(archive, files);
    equals_the_dockerfile(&image);
    holds_its_licences(&image);
    places_the_examples_pods(&image);
    resolves_names(&image);
}

fn equals_the_dockerfile(image: &Image) {
    let dockerfile = std::fs::read_to_string(repository().join("deploy/Dockerfile")).unwrap();
    let (_, last_stage) = dockerfile.rsplit_once("\nFROM ").unwrap();
    let given = |keyword: &str| Vec::from_iter(last_stage.lines().filter_map(|line| line.strip_prefix(keyword)));
    assert_eq!(given("USER "), [&image.config["User"]]);
    assert_eq!(given("ENTRYPOINT "), [image.config["Entrypoint"].to_string()]);
    // The Dockerfile inherits PATH.
    assert_eq!(given("ENV "), Vec::from_iter(texts(&image.config["Env"]).filter(|line| !line.starts_with("PATH="))));
    for copy in given("COPY --from=build /") {
        let (source, directory) = copy.split_once(" /").unwrap();
        assert!(
            image.files.path("root").join(directory).join(Path::new(source).file_name().unwrap()).is_file(),
            "{copy}"
        );
    }
    let authorities = std::fs::read_to_string(image.files.path("root/etc/ssl/certs/ca-certificates.crt")).unwrap();
    assert!(authorities.matches("BEGIN CERTIFICATE").count() > 50);

    let manifests = std::fs::read_to_string(repository().join("deploy/manifests.yaml")).unwrap();
    let (user, group) = image.config["User"].as_str().unwrap().split_once(':').unwrap();
    assert_contains(&manifests, &format!("runAsUser: {user}\n"));
    assert_contains(&manifests, &format!("runAsGroup: {group}\n"));
    let mode = image.files.path("root/var/cache/wasched").metadata().unwrap().mode() & 0o7777;
    assert_eq!(given("RUN "), [format!("install -d -o {user} -g {group} -m {mode:o} /var/cache/wasched")]);
}

fn holds_its_licences(image: &Image) {
    for (file, part) in [
        ("doc/libc6/copyright", "GNU C Library"),
        ("doc/libgcc-s1/copyright", "RUNTIME LIBRARY EXCEPTION"),
        ("common-licenses/LGPL-2.1", "LESSER GENERAL PUBLIC LICENSE"),
        ("doc/wasched/LICENSE", "Apache License"),
        ("doc/wasched/THIRD-PARTY-LICENSES", "\nwasmtime "),
    ] {
        assert_contains(&std::fs::read_to_string(image.files.path("root/usr/share").join(file)).unwrap(), part);
    }
}

fn places_the_examples_pods(image: &Image) {
    let inputs = ["examples/clusters/shop", "tests/fixtures/1.1.0/raw-witness.wasm"];
    stdout(Command::new("cp").current_dir(repository()).arg("-R").args(inputs).arg(image.files.path("root")));
    let on_this_machine = json(crate::support::wasched().args(["schedule", "-f", inputs[0]]));
    let in_the_image = json(&mut image.run("schedule -f /shop"));
    assert!(in_the_image["summary"]["placed"].as_u64().unwrap() > 0);
    assert_eq!(in_the_image["summary"]["placed"], on_this_machine["summary"]["placed"]);

    // A component that is not built in is compiled by a child process, and the result is kept in the cache.
    let cached_files = || std::fs::read_dir(image.files.path("root/var/cache/wasched")).unwrap().count();
    let built_in = cached_files();
    let report = json(&mut image.run("schedule -f /shop --plugin /raw-witness.wasm"));
    assert_contains(&report["results"].to_string(), "node(s) were not in the east");
    assert!(built_in > 0 && cached_files() > built_in, "the user cannot use the cache");
}

fn resolves_names(image: &Image) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let registry = std::thread::spawn(move || {
        let (mut connection, _) = listener.accept().unwrap();
        let mut request = [0; 4096];
        let length = connection.read(&mut request).unwrap();
        connection.write_all(b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n").unwrap();
        String::from_utf8_lossy(&request[..length]).into_owned()
    });
    image.files.write("root/etc/hosts", "127.0.0.1 registry.test\n");
    let pull = format!("plugin pull registry.test:{port}/absent:1 --plain-http --out /tmp/policy.wasm");
    assert_contains(&stderr(&mut image.run(&pull), 1), "no such artifact");
    assert_contains(&registry.join().unwrap(), "registry.test");
}
