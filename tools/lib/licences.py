"""Prints the licences of the crates in a binary for the given target, those in its built-in plugins included."""

from __future__ import annotations

import json
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
NOTICE = re.compile(r"(un)?licen[cs]e|copying|copyright|notice", re.IGNORECASE)


def linked_crates(workspace: Path, target: str) -> Iterator[dict[str, Any]]:
    """The crates from a registry that the workspace's programs depend on, other than for building or testing."""
    command = [
        "cargo",
        "metadata",
        "--locked",
        "--format-version=1",
        f"--filter-platform={target}",
    ]
    metadata = json.loads(subprocess.run(command, cwd=workspace, check=True, stdout=subprocess.PIPE).stdout)
    packages = {package["id"]: package for package in metadata["packages"]}
    edges = {node["id"]: node["deps"] for node in metadata["resolve"]["nodes"]}
    waiting = list(metadata["workspace_default_members"])
    seen = set()
    while waiting:
        package = packages[waiting.pop()]
        if package["id"] in seen or package["targets"][0]["kind"] == ["proc-macro"]:
            continue
        seen.add(package["id"])
        waiting += [edge["pkg"] for edge in edges[package["id"]] if any(not it["kind"] for it in edge["dep_kinds"])]
        if package["source"]:
            yield package


def main() -> None:
    crates = [
        *linked_crates(ROOT, sys.argv[1]),
        *linked_crates(ROOT / "guest-plugins", "wasm32-unknown-unknown"),
    ]
    users: defaultdict[str, set[str]] = defaultdict(set)
    for crate in crates:
        files = [path for path in Path(crate["manifest_path"]).parent.rglob("*") if NOTICE.match(path.name)]
        texts = [path.read_text(errors="replace").strip() for path in files if path.is_file()]
        for text in texts or ["These crates name their licence, and carry no text of it."]:
            users[text].add(f"{crate['name']} {crate['version']} ({crate['license']})")
    for names, text in sorted((sorted(names), text) for text, names in users.items()):
        print("=" * 80, *names, "", text, "", sep="\n")


if __name__ == "__main__":
    main()
