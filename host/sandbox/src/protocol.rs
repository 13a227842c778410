//! The messages between the scheduler and a worker. The two take turns to send.
//!
//! ```text
//! scheduler: the artifacts' files     StartCall          Reply ...              StartCall ...
//! worker:                      Started      Requests ...        Ended
//! ```
//!
//! A message is its length in four bytes, followed by its postcard encoding. Nothing that a worker sends is trusted.

use std::io::{self, Read, Write};

use serde::{Deserialize, Serialize};

use crate::component_info::ComponentInfo;
use crate::failure::FailureKind;
use crate::job::{Ending, Job};

/// A worker is given at most this many components.
pub const MAX_ARTIFACTS: usize = 32;
/// A message holds at most this many requests, which bounds the time that serving it takes.
pub const MAX_REQUESTS: usize = 1024;
/// A worker sends its queued requests once their arguments take up this many bytes.
pub const MAX_POSTED_BYTES: usize = 64 << 10;

/// Tells a worker to run a hook.
#[derive(Serialize, Deserialize)]
pub struct StartCall<'a> {
    /// An index into the files that the worker was started with.
    pub artifact: usize,
    #[serde(borrow)]
    pub job: Job<'a>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum FromWorker {
    /// The worker is confined. For each component, it reports what it linked or why linking failed.
    Started(Vec<Result<ComponentInfo, String>>),
    /// The kernel cannot confine the worker, for this reason. The worker has read no component, and exits.
    Unconfined(String),
    /// The worker waits for the answer to the last request. The earlier ones are for functions that return nothing.
    Requests(Vec<Request>),
    /// The instance has ended, after these requests that need no answer.
    Ended(Vec<Request>, Ending),
}

/// A call of one imported function.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    /// As in [`Function::name`](crate::imports::Function::name).
    pub function: String,
    /// The fuel that the guest had left before this request.
    pub fuel: u64,
    pub arguments: Vec<u8>,
}

/// How a worker sends a function's request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// The worker waits for the answer.
    Awaited,
    /// The worker waits the first time, and caches the answer. The same arguments then give the same answer, for the
    /// same fuel, until the call ends.
    Remembered,
    /// The worker queues the request, and sends it with the next message. The function returns nothing and costs only
    /// its arguments.
    Posted,
    /// As `Posted`, but the function costs no fuel. This is for dropping a handle.
    Free,
}

impl Delivery {
    pub fn is_awaited(self) -> bool {
        matches!(self, Self::Awaited | Self::Remembered)
    }
}

/// The scheduler's answer to [`FromWorker::Requests`].
pub type Reply = Result<Served, FailureKind>;

#[derive(Debug, Serialize, Deserialize)]
pub struct Served {
    pub fuel_left: u64,
    pub answer: Vec<u8>,
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).expect("every list in a message knows its length")
}

/// Decodes a message. Time and memory are proportional to the size of `bytes`, whatever lengths the message claims.
pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, FailureKind> {
    match postcard::take_from_bytes(bytes) {
        Ok((value, [])) => Ok(value),
        _ => Err(malformed_message()),
    }
}

/// The failure for a message that cannot be decoded, or that breaks the protocol.
pub fn malformed_message() -> FailureKind {
    FailureKind::Worker("sent a message that makes no sense".into())
}

pub fn send(channel: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut frame = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
    let length = u32::try_from(frame.len() - 4).map_err(io::Error::other)?;
    frame[..4].copy_from_slice(&length.to_le_bytes());
    channel.write_all(&frame)
}

/// The bytes of the next message. One that claims more than `max_bytes` is refused unread.
pub fn receive(channel: &mut impl Read, max_bytes: usize) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    channel.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length) as usize;
    if length > max_bytes {
        return Err(io::Error::other(FailureKind::Worker(format!("sent a message of more than {max_bytes} bytes"))));
    }
    let mut bytes = vec![0; length];
    channel.read_exact(&mut bytes)?;
    Ok(bytes)
}
