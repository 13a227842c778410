# shellcheck shell=bash
# Set-up that the scripts in tools/ share. Source it; it moves to the root of the checkout.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

# Programs that the scripts fetch are kept here, outside the checkout.
WASCHED_TOOLS=${WASCHED_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/wasched/tools}

say() { echo "wasched: $*" >&2; }

# Installs packages from conda-forge into a prefix, unless that very list is there already.
conda_install() {
    local prefix=$1 conda
    shift
    [ "$(cat "$prefix/.packages" 2>/dev/null)" = "$*" ] && return
    conda=$(command -v micromamba || command -v mamba || command -v conda) || return
    say "installing $* into $prefix"
    rm -rf "$prefix"
    "$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2 || return
    echo "$*" >"$prefix/.packages"
}

# Makes `cargo` one that can build for wasm: rustup's, as rust-toolchain.toml pins it, or else conda-forge's.
need_rust() {
    local target=wasm32-unknown-unknown
    has_target() { [ -d "$(rustc --print target-libdir --target $target 2>/dev/null)" ]; }
    has_target && return
    if command -v rustup >/dev/null; then
        rustup target add $target >&2 || rustup toolchain install >&2 || true
        has_target && return
    fi
    if conda_install "$WASCHED_TOOLS/rust" rust=1.96.0 rust-std-$target=1.96.0; then
        export PATH="$WASCHED_TOOLS/rust/bin:$PATH"
        has_target && return
    fi
    say "Rust 1.95 or later is needed, with the $target target. Install rustup from https://rustup.rs and try again."
    exit 1
}

# Points KUBE_BIN at etcd, Kubernetes' servers, kubectl, helm, oras and cosign, unless the caller has done so.
need_kubernetes() {
    [ -n "${KUBE_BIN:-}" ] && return
    conda_install "$WASCHED_TOOLS/kube" kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd kubernetes-helm oras cosign &&
        export KUBE_BIN=$WASCHED_TOOLS/kube/bin
}

# Unpacks a Debian package into a prefix, which takes no root and starts no service.
debian_unpack() {
    local prefix=$1 package=$2
    command -v apt-get >/dev/null || return
    say "unpacking $package into $prefix"
    mkdir -p "$prefix/lists/partial" "$prefix/cache"
    (
        cd "$prefix" || exit
        apt=(apt-get -qq -o "Dir::State::Lists=$prefix/lists" -o "Dir::Cache=$prefix/cache" -o "APT::Sandbox::User=$(id -un)")
        "${apt[@]}" update
        "${apt[@]}" download "$package" && dpkg --extract "$package"_*.deb . && rm -r ./*.deb lists cache
    ) >&2
}

# Puts Debian's docker-registry on PATH.
need_registry() {
    export PATH="$PATH:$WASCHED_TOOLS/registry/usr/bin"
    command -v docker-registry >/dev/null || debian_unpack "$WASCHED_TOOLS/registry" docker-registry
}

# Puts Debian's prometheus and promtool on PATH. conda-forge's build lacks promtool.
need_prometheus() {
    local program
    export PATH="$PATH:$WASCHED_TOOLS/prometheus/usr/bin"
    # Up to Debian 12, the first package holds both.
    for program in prometheus promtool; do
        command -v $program >/dev/null || debian_unpack "$WASCHED_TOOLS/prometheus" $program || return
    done
}

# Puts ruff, mypy and shellcheck on PATH.
need_linters() {
    local prefix=$WASCHED_TOOLS/linters packages=(ruff==0.17.8 mypy==2.5.0)
    export PATH="$prefix/bin:$PATH:$WASCHED_TOOLS/shellcheck/bin"
    command -v shellcheck >/dev/null || conda_install "$WASCHED_TOOLS/shellcheck" shellcheck=0.11.0 || return
    [ "$(cat "$prefix/.packages" 2>/dev/null)" = "${packages[*]}" ] && return
    python3 -m venv --clear "$prefix" && "$prefix/bin/pip" install --quiet "${packages[@]}" >&2 &&
        echo "${packages[*]}" >"$prefix/.packages"
}

# Puts the toolchains of the other languages on PATH.
need_languages() {
    local directory
    directory=$(WASCHED_TOOLS=$WASCHED_TOOLS tools/install-languages) && export PATH="$directory:$PATH"
}

# Builds the optimised wasched, and prints its path.
build_release() {
    cargo build --release --locked >&2 && echo "${CARGO_TARGET_DIR:-target}/release/wasched"
}

# Prints the version number of the wasched at a path.
version_of() {
    "$1" --version | cut -d ' ' -f 2
}

# The Rust workspaces that are built for wasm, each as a directory.
guest_workspaces() {
    echo guest-plugins tests/guests/* tests/fixtures/*/witness tests/fixtures/*/sdk-witness examples/policies/gpu-share
}

# Runs cargo in a guest workspace. All of them share the target directory that the built-ins are compiled in.
guest_cargo() {
    local directory=$1 target
    shift
    target=$(realpath -m "${CARGO_TARGET_DIR:-target}")/guests
    (cd "$directory" && CARGO_TARGET_DIR=$target cargo "$@")
}
