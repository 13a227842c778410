//! Ways to fail.

use std::hint::black_box;
use std::sync::atomic::{AtomicU32, Ordering};

use serde::Deserialize;
use wasched_sdk::log;
use wasched_sdk::prelude::*;

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Mischief {
    Loop,
    Recurse,
    Allocate,
    Panic,
    Error,
    FloodLog,
    /// Reads a column for ever.
    ReadLoop,
    /// Makes the host hold ever more rows.
    Hoard,
    /// Hands the host 4 MiB in one call.
    HugeArgument,
    /// Fails if it finds a trace of an earlier call, and leaves as many as it can.
    Remember,
    /// Reports, as its error, this field of every object of this kind.
    LeakObjects(String, String),
    /// Reports, as its error, this field of every resident.
    LeakResidents(String),
    /// Reports, as its error, this field of every node.
    LeakNodes(String),
    RejectMissingRow,
    FloodReasons,
    ShortCapacity,
    ShortScores,
    HighScore,
}

impl Mischief {
    pub fn anywhere(&self) -> Result {
        match self {
            Self::Loop => forever(|| {}),
            Self::Recurse => drop(black_box(recurse(0))),
            Self::Allocate => forever(|| std::mem::forget(black_box(Vec::<u8>::with_capacity(1 << 20)))),
            Self::Panic => panic!("the puppet's string \x1b[31mbroke"),
            Self::Error => return Err("the puppet declines".into()),
            Self::FloodLog => forever(|| log(&"chatter ".repeat(100))),
            Self::ReadLoop => forever(|| drop(Nodes::all().requested_or("cpu", 1))),
            Self::Hoard => {
                let all = Nodes::all();
                let rows = vec![0; 100_000];
                forever(|| std::mem::forget(all.select(&rows)));
            }
            Self::HugeArgument => log(&"x".repeat(4 << 20)),
            Self::Remember => return remember(),
            Self::LeakObjects(kind, pointer) => return leak(Objects::list(kind, None, &[]).text(pointer).values()),
            Self::LeakResidents(pointer) => {
                return leak(Nodes::all().residents(&PodQuery::new(&[])).text(pointer).values());
            }
            Self::LeakNodes(pointer) => return leak(Nodes::all().field(pointer).values()),
            _ => {}
        }
        Ok(())
    }

    pub fn in_filter(&self, nodes: &Nodes, verdicts: &Verdicts) -> Result {
        match self {
            Self::RejectMissingRow => verdicts.reject(&[nodes.len() as u32], &Rejection::new("no such row")),
            Self::FloodReasons => {
                (0..).take(1 << 20).for_each(|n| verdicts.reject(&[0], &Rejection::new(format!("reason {n}"))))
            }
            Self::ShortCapacity => verdicts.capacity(&vec![1; nodes.len() - 1]),
            _ => self.anywhere()?,
        }
        Ok(())
    }

    pub fn in_score(&self, nodes: &Nodes) -> Result<Scores> {
        match self {
            Self::ShortScores => Ok(Scores::from_bytes(vec![1; nodes.len() - 1])),
            Self::HighScore => Ok(Scores::from_bytes(vec![101; nodes.len()])),
            _ => self.anywhere().map(|()| Scores::skip()),
        }
    }
}

fn forever(step: impl Fn()) {
    while black_box(true) {
        step();
    }
}

/// Keeps nothing in linear memory, so that it is the host's own stack that it eats.
fn recurse(depth: u64) -> u64 {
    static NEXT: fn(u64) -> u64 = recurse;
    // SAFETY: the pointer comes from a reference. The read is volatile so that the call stays a call.
    let next = unsafe { std::ptr::read_volatile(&NEXT) };
    next(depth + 1) ^ depth
}

fn leak(values: &[Option<String>]) -> Result {
    Err(format!("saw [{}]", values.iter().flatten().cloned().collect::<Vec<_>>().join(" ")).into())
}

fn remember() -> Result {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    const MARK: u64 = 0x5eed_5eed_5eed_5eed;
    // Reaches from the initial heap into memory that has to be grown.
    const WORDS: usize = 1 << 20;
    let mut heap = Vec::<u64>::with_capacity(WORDS);
    let mut marks = 0;
    for index in 0..WORDS {
        // SAFETY: the word is within the capacity, and on wasm all memory has a value.
        unsafe {
            let word = heap.as_mut_ptr().add(index);
            marks += u32::from(word.read_volatile() == MARK);
            word.write_volatile(MARK);
        }
    }
    match (CALLS.fetch_add(1, Ordering::Relaxed), marks) {
        (0, 0) => Ok(()),
        (calls, marks) => Err(format!("it remembers {calls} calls and {marks} marks").into()),
    }
}
