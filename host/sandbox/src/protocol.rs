//! What the scheduler and a worker say to each other. Each speaks only when the other has finished.
//!
//! ```text
//! scheduler: the artifacts' files     Order              Reply ...              Order ...
//! worker:                      Started      Requests ...        Ended
//! ```
//!
//! A message is its length in four bytes and then its postcard encoding. All that a worker sends is hostile.

use std::io::{self, Read, Write};

use serde::{Deserialize, Serialize};

use crate::component_info::ComponentInfo;
use crate::failure::FailureKind;
use crate::job::{Ending, Job};

/// A worker is given at most this many components.
pub const MAX_ARTIFACTS: usize = 32;
/// A message holds at most this many requests, so that serving one is soon done.
pub const MAX_REQUESTS: usize = 1024;
/// A worker sends the requests that it has put off once their arguments take up this much.
pub const MAX_POSTED_BYTES: usize = 64 << 10;

/// Tells a worker to run a hook.
#[derive(Serialize, Deserialize)]
pub struct Order<'a> {
    /// An index into the files that the worker was started with.
    pub artifact: usize,
    #[serde(borrow)]
    pub job: Job<'a>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum FromWorker {
    /// It is confined, and has linked each component or found what is wrong with it.
    Started(Vec<Result<ComponentInfo, String>>),
    /// The kernel cannot confine it, for this reason. It has read no component, and ends.
    Unconfined(String),
    /// It waits for the answer to the last. The others are of functions that return nothing.
    Requests(Vec<Request>),
    /// The instance has ended, after these requests that need no answer.
    Ended(Vec<Request>, Ending),
}

/// A call of one imported function.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    /// As in [`Function::name`](crate::imports::Function::name).
    pub function: String,
    /// What the guest had left before it.
    pub fuel: u64,
    pub arguments: Vec<u8>,
}

/// How a worker sends a function's request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// It waits for the answer.
    Awaited,
    /// It waits the first time. The same arguments then give the same answer, for the same fuel, until the call ends.
    Remembered,
    /// It goes on, and sends the request with the next. The function returns nothing and costs only its arguments.
    Posted,
    /// As `Posted`, and it costs nothing. This is for dropping a handle.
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

/// Takes time and memory in proportion to `bytes`, whatever lengths they claim.
pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, FailureKind> {
    match postcard::take_from_bytes(bytes) {
        Ok((value, [])) => Ok(value),
        _ => Err(nonsense()),
    }
}

pub fn nonsense() -> FailureKind {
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
