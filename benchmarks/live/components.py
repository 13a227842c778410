"""The components of the benchmarks of tenants: an honest policy, a rogue one, and one that is slow to compile."""

from __future__ import annotations

import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

ROGUE = """
use std::hint::black_box;

use wasched_sdk::prelude::*;

#[derive(serde::Deserialize)]
struct Policy {
    steps: u32,
    names: usize,
}

impl Predicate for Policy {
    fn filter(&self, pod: &Pod, nodes: &Nodes, _verdicts: &Verdicts) -> Result {
        black_box(pod.name());
        let mut steps = 0_u32;
        while steps < self.steps {
            steps = black_box(steps.wrapping_add(1));
        }
        for _ in 0..self.names / nodes.len() {
            black_box(Nodes::all().names());
        }
        Ok(())
    }
}

export!(Policy: Predicate);
"""
CUSTOM = 0
CORE_MODULE = 1
TYPES = 1
FUNCTIONS = 3
CODE = 10


def honest(wasched: str, language: str) -> bytes:
    """The policy that `wasched plugin new` writes, made to read the pod's name so that nothing is reused."""
    source, read_name = {
        "rust": ("src/lib.rs", "std::hint::black_box(_pod.name()); "),
        "python": ("policy.py", "pod.name(); "),
    }[language]
    promise = "    rows_are_independent()"
    return _build(wasched, language, source, lambda text: text.replace(promise, "    " + read_name + promise.strip()))


def rogue(wasched: str) -> bytes:
    """A policy that takes `steps` steps of a loop, and then reads `names` names of nodes."""
    return _build(wasched, "rust", "src/lib.rs", lambda _: ROGUE)


def _build(wasched: str, language: str, source: str, edit: Callable[[str], str]) -> bytes:
    with tempfile.TemporaryDirectory() as directory:
        project = Path(directory, "prefer-label")
        subprocess.run([wasched, "plugin", "new", project, f"--lang={language}"], check=True, stdout=subprocess.DEVNULL)
        written = (project / source).read_text()
        if edit(written) == written:
            raise SystemExit(f"{source} of a new {language} policy is not as expected")
        (project / source).write_text(edit(written))
        subprocess.run([wasched, "plugin", "build", project], check=True, stdout=subprocess.DEVNULL)
        return (project / "policy.wasm").read_bytes()


def edition(component: bytes, name: str) -> bytes:
    """The same code with a digest of its own, so that it is compiled and loaded apart."""
    return component + _section(CUSTOM, _sized(name.encode()))


def slow_to_compile(component: bytes, functions: int = 20, depth: int = 250) -> bytes:
    """Adds a module that is never run. Its functions nest loops over many locals, which is quadratic to compile."""
    locals_ = b"\x01" + _number(depth) + b"\x7f"
    # loop; local[i] += local[i + 1]
    openings = b"".join(
        b"\x03\x40\x20" + _number(i) + b"\x20" + _number(i + 1) + b"\x6a\x21" + _number(i) for i in range(depth)
    )
    # continue if local[i]; end
    closings = b"".join(b"\x20" + _number(i) + b"\x0d\x00\x0b" for i in range(depth))
    body = _sized(locals_ + openings + closings + b"\x0b")
    module = (
        b"\0asm\x01\0\0\0"
        + _section(TYPES, b"\x01\x60\x01\x7f\x00")
        + _section(FUNCTIONS, _number(functions) + b"\x00" * functions)
        + _section(CODE, _number(functions) + body * functions)
    )
    return component + _section(CORE_MODULE, module)


def _section(kind: int, content: bytes) -> bytes:
    return bytes([kind]) + _sized(content)


def _sized(content: bytes) -> bytes:
    return _number(len(content)) + content


def _number(value: int) -> bytes:
    """Encodes a number in unsigned LEB128."""
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _number(value >> 7)
