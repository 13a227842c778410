"""Writes the container image for tools/image, as an OCI layout in a tar file.

One layer holds what the binary needs of the system, and one the binary. The same files always give the same bytes:
entries are sorted, have a fixed owner and time, and are not compressed. A registry client compresses them as it pushes.
"""

from __future__ import annotations

import argparse
import hashlib
import io
import json
import re
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath

# These five are those of deploy/Dockerfile and its base image.
USER = 65532
BINARY = "/usr/local/bin/wasched"
CACHE = "/var/cache/wasched"
CA_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

# This machine's own bundle may also hold private authorities, which must not be shipped.
PUBLIC_AUTHORITIES = Path("/usr/share/ca-certificates/mozilla")
# glibc before 2.34 loads these to resolve names, and ldd does not list them.
RESOLVER_LIBRARIES = ["libnss_dns.so.2", "libnss_files.so.2", "libresolv.so.2"]
COMMON_LICENCES = Path("/usr/share/common-licenses")
MEDIA_TYPE = "application/vnd.oci.image"


@dataclass(frozen=True)
class Entry:
    """A file in a tar archive, or a directory if it has no content."""

    content: bytes | None = None
    mode: int = 0o644
    owner: int = 0


Entries = dict[str, Entry]


def output_of(*command: str) -> str:
    # The caller's locale and LD_LIBRARY_PATH must not change the image.
    return subprocess.run(command, env={"PATH": PATH}, check=True, stdout=subprocess.PIPE, text=True).stdout


def shared_libraries(binary: Path) -> list[Path]:
    """The dynamic loader and every library, at the paths where the binary looks for them."""
    listing = output_of("ldd", str(binary))
    if "not found" in listing:
        sys.exit(f"this machine lacks a library that the binary needs:\n{listing}")
    linked = [Path(path) for path in re.findall(r"(/\S+) \(0x", listing)]
    beside_libc = [path.with_name(name) for path in linked if path.name == "libc.so.6" for name in RESOLVER_LIBRARIES]
    return linked + [path for path in beside_libc if path.exists()]


def package_of(library: Path) -> str:
    # dpkg knows a file either under /lib or under /usr/lib, whichever its package says.
    real = str(library.resolve())
    command = ["dpkg-query", "--search", real, real.removeprefix("/usr")]
    found = subprocess.run(command, env={"PATH": PATH}, check=False, capture_output=True, text=True).stdout
    owner = re.search(r"^(\S+): /", found, re.MULTILINE)
    if owner is None:
        sys.exit(f"{library} belongs to no package, so its licence is unknown")
    return owner[1]


def package_records(package: str) -> Entries:
    """A package's licences, and its version where vulnerability scanners look for it."""
    name = package.partition(":")[0]
    notice = Path("/usr/share/doc", name, "copyright")
    text = notice.read_text()
    cited = [path for path in COMMON_LICENCES.iterdir() if str(path) in text]
    records = {str(path): Entry(path.read_bytes()) for path in [notice, *cited]}
    records[f"/var/lib/dpkg/status.d/{name}"] = Entry(output_of("dpkg-query", "--status", package).encode())
    return records


def system_layer(binary: Path) -> Entries:
    authorities = sorted(PUBLIC_AUTHORITIES.glob("*.crt"))
    if not authorities:
        sys.exit(f"{PUBLIC_AUTHORITIES} holds no certificates; install the package ca-certificates")
    entries = {
        CA_BUNDLE: Entry(b"".join(path.read_bytes().rstrip() + b"\n" for path in authorities)),
        CACHE: Entry(mode=0o700, owner=USER),
        "/etc/nsswitch.conf": Entry(b"hosts: files dns\n"),
        "/etc/os-release": Entry(Path("/etc/os-release").read_bytes()),
        "/tmp": Entry(mode=0o1777),
    }
    libraries = shared_libraries(binary)
    for library in libraries:
        entries[str(library)] = Entry(library.read_bytes(), mode=0o755)
    for package in {"ca-certificates", *map(package_of, libraries)}:
        entries |= package_records(package)
    return entries


def wasched_layer(stage: Path) -> Entries:
    entries = {BINARY: Entry((stage / "wasched").read_bytes(), mode=0o755)}
    for name in ["LICENSE", "THIRD-PARTY-LICENSES"]:
        entries[f"/usr/share/doc/wasched/{name}"] = Entry((stage / name).read_bytes())
    return entries


def tar(entries: Entries, time: int) -> bytes:
    """An archive of the entries and of the directories above them."""
    parents = {str(parent): Entry(mode=0o755) for path in entries for parent in PurePosixPath(path).parents[:-1]}
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for path, entry in sorted((parents | entries).items()):
            header = tarfile.TarInfo(path.removeprefix("/"))
            header.type = tarfile.DIRTYPE if entry.content is None else tarfile.REGTYPE
            header.size = len(entry.content or b"")
            header.mode = entry.mode
            header.uid = header.gid = entry.owner
            header.mtime = time
            archive.addfile(header, io.BytesIO(entry.content or b""))
    return buffer.getvalue()


def encode(document: object) -> bytes:
    return json.dumps(document, sort_keys=True, separators=(",", ":")).encode()


def image_layout(layers: list[bytes], version: str, time: int) -> Entries:
    entries: Entries = {}

    def blob_path(descriptor: dict[str, object]) -> str:
        return f"blobs/{descriptor['digest']}".replace(":", "/")

    def add_blob(kind: str, content: bytes) -> dict[str, object]:
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        descriptor = {
            "mediaType": f"{MEDIA_TYPE}.{kind}",
            "digest": digest,
            "size": len(content),
        }
        entries[blob_path(descriptor)] = Entry(content)
        return descriptor

    debian_architecture = output_of("dpkg", "--print-architecture").strip()
    platform = {
        "os": "linux",
        "architecture": {"ppc64el": "ppc64le"}.get(debian_architecture, debian_architecture),
    }
    created = datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    layer_descriptors = [add_blob("layer.v1.tar", layer) for layer in layers]
    config = {
        **platform,
        "created": created,
        "config": {
            "User": f"{USER}:{USER}",
            "Entrypoint": ["wasched"],
            "Env": [f"PATH={PATH}", f"WASCHED_CACHE_DIR={CACHE}"],
        },
        "rootfs": {
            "type": "layers",
            "diff_ids": [layer["digest"] for layer in layer_descriptors],
        },
        "history": [{"created": created, "created_by": "tools/image"} for _ in layers],
    }
    config_descriptor = add_blob("config.v1+json", encode(config))
    manifest = {
        "schemaVersion": 2,
        "mediaType": f"{MEDIA_TYPE}.manifest.v1+json",
        "config": config_descriptor,
        "layers": layer_descriptors,
    }
    names = {
        "org.opencontainers.image.ref.name": version,
        # containerd imports the image under this name, which is what the chart's `wasched:VERSION` stands for.
        "io.containerd.image.name": f"docker.io/library/wasched:{version}",
    }
    listed = add_blob("manifest.v1+json", encode(manifest)) | {
        "platform": platform,
        "annotations": names,
    }
    index = {
        "schemaVersion": 2,
        "mediaType": f"{MEDIA_TYPE}.index.v1+json",
        "manifests": [listed],
    }
    # Unless Docker keeps its images in containerd, `docker load` reads this list in place of the index.
    for_docker = {
        "Config": blob_path(config_descriptor),
        "RepoTags": [f"wasched:{version}"],
        "Layers": [blob_path(layer) for layer in layer_descriptors],
    }
    entries["oci-layout"] = Entry(encode({"imageLayoutVersion": "1.0.0"}))
    entries["index.json"] = Entry(encode(index))
    entries["manifest.json"] = Entry(encode([for_docker]))
    return entries


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "stage",
        type=Path,
        help="a directory with wasched, LICENSE and THIRD-PARTY-LICENSES",
    )
    parser.add_argument("version", help="the image's tag")
    parser.add_argument("time", type=int, help="the time of every file, in seconds since 1970")
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    layers = [tar(layer, args.time) for layer in [system_layer(args.stage / "wasched"), wasched_layer(args.stage)]]
    args.out.write_bytes(tar(image_layout(layers, args.version, args.time), args.time))


if __name__ == "__main__":
    main()
