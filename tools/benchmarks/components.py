"""The components of tools/bench-tenants: an honest policy, a rogue one, and one that is slow to compile."""

from __future__ import annotations

import subprocess
import tempfile
from pathlib import Path

ROGUE = """
use std::hint::black_box;

use wasched_sdk::prelude::*;

#[derive(serde::Deserialize)]
struct Policy {
    forever: bool,
}

impl Predicate for Policy {
    fn filter(&self, pod: &Pod, _nodes: &Nodes, _verdicts: &Verdicts) -> Result {
        // Every pod has its own value, so no answer is reused.
        black_box(pod.label("job"));
        let mut steps = 0_u32;
        // This many take nine tenths of the fuel that a tenant gets by default.
        while self.forever || steps < 1_000_000 {
            steps = black_box(steps.wrapping_add(1));
        }
        Ok(())
    }
}

export!(Policy: Predicate);
"""
CUSTOM, CORE_MODULE = 0, 1
TYPES, FUNCTIONS, CODE = 1, 3, 10


def build(wasched: Path) -> tuple[bytes, bytes]:
    """The Rust policy that `wasched plugin new` writes, and the rogue."""
    with tempfile.TemporaryDirectory() as directory:
        project = Path(directory, "prefer-label")

        def built() -> bytes:
            subprocess.run([wasched, "plugin", "build", project], check=True)
            return (project / "policy.wasm").read_bytes()

        subprocess.run([wasched, "plugin", "new", project, "--lang=rust"], check=True, stdout=subprocess.DEVNULL)
        honest = built()
        (project / "src/lib.rs").write_text(ROGUE)
        return honest, built()


def edition(component: bytes, name: str) -> bytes:
    """The same code with a digest of its own, so that it is compiled and loaded apart."""
    return component + _section(CUSTOM, _sized(name.encode()))


def slow_to_compile(component: bytes, functions: int = 100, depth: int = 250) -> bytes:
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
    """In unsigned LEB128."""
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _number(value >> 7)
