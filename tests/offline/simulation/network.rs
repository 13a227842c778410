//! Carries calls to the API server and replies back, late, out of order or not at all.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use wasched_driver::{Answer, Request, RequestId, Uptime};

use super::calls::{Call, CallError, Reply};
use super::gangs::Gang;
use super::world::World;
use super::writer::{self, Api};

const USUAL_MILLIS: u64 = 20;
const LATE_MILLIS: u64 = 4000;

/// A request of the driver's.
#[derive(Clone)]
pub struct Sent {
    pub id: RequestId,
    pub request: Arc<Request>,
}

/// What the rest of the history has to know of a message that has arrived.
pub enum Arrival {
    /// A call of this request has made the server's latest change.
    Wrote(Sent),
    Answered(Sent, Answer),
}

enum Message {
    /// The reply takes `reply_after` to get back. Without that it is lost.
    Call {
        call: Call,
        reply_after: Option<Duration>,
    },
    Reply(Reply),
    Answer(Answer),
}

struct Task {
    api: Rc<Api>,
    future: Pin<Box<dyn Future<Output = Answer>>>,
}

#[derive(Default)]
pub struct Network {
    tasks: BTreeMap<RequestId, Task>,
    /// By time of arrival, and then in the order of sending.
    messages: BTreeMap<(Uptime, u64), (Sent, Message)>,
    posted: u64,
    has_broken_watches: bool,
}

impl Network {
    pub fn send(&mut self, sent: Sent, world: &mut World) {
        let api = Rc::<Api>::default();
        let future = Box::pin(writer::make(api.clone(), sent.request.clone()));
        self.tasks.insert(sent.id, Task { api, future });
        self.resume(sent, world);
    }

    pub fn next_due(&self) -> Option<Uptime> {
        self.messages.first_key_value().map(|((due, _), _)| *due)
    }

    pub fn deliver_next(&mut self, world: &mut World) -> Option<Arrival> {
        let (_, (sent, message)) = self.messages.pop_first()?;
        match message {
            Message::Call { call, reply_after } => {
                let version = world.server.version();
                let reply = call.execute(&mut world.server);
                if let Err(error) = reply {
                    world.count("call is stale");
                    world.note(format_args!("#{} cannot {call}: {error:?}", sent.id));
                }
                if let Some(delay) = reply_after {
                    self.post(world.server.now + delay, &sent, Message::Reply(reply));
                }
                (world.server.version() > version).then_some(Arrival::Wrote(sent))
            }
            Message::Reply(reply) => {
                self.tasks.get(&sent.id)?.api.reply.replace(Some(reply));
                self.resume(sent, world);
                None
            }
            Message::Answer(answer) => Some(Arrival::Answered(sent, answer)),
        }
    }

    /// Whether what has delayed a call since this was last asked has also broken the watches. A list then overtakes
    /// the call, and repeats the version that the call is about to replace.
    pub fn take_broken_watches(&mut self) -> bool {
        std::mem::take(&mut self.has_broken_watches)
    }

    /// The replica makes no further call. Those that are under way may still arrive, and so may answers.
    pub fn stop_requests(&mut self) {
        self.tasks.clear();
    }

    /// The replica is dead, and its successor will use the same request numbers.
    pub fn drop_answers(&mut self) {
        self.messages.retain(|_, (_, message)| !matches!(message, Message::Answer(_)));
    }

    /// The replica has died before its calls left the process.
    pub fn drop_calls(&mut self) {
        self.messages.retain(|_, (_, message)| !matches!(message, Message::Call { .. }));
    }

    /// Whether a binding of a pod of this gang is on its way to the API server.
    pub fn carries_binding_of(&self, gang: &Gang) -> bool {
        self.messages.values().any(|(sent, message)| match (&*sent.request, message) {
            (Request::Bind { pod, .. }, Message::Call { .. }) => gang.has(&pod.to_json()),
            _ => false,
        })
    }

    /// A lease outlasts its holder's calls, so one that has not arrived when the next term begins never does.
    pub fn begin_term(&mut self) {
        self.messages.retain(|_, (_, message)| matches!(message, Message::Answer(_)));
    }

    fn resume(&mut self, sent: Sent, world: &mut World) {
        let task = self.tasks.get_mut(&sent.id).expect("the request is under way");
        match task.future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Pending => {
                let (pause, call) = task.api.call.take().expect("a request waits only for its call");
                self.begin_call(&sent, call, world.server.now + pause, world);
            }
            Poll::Ready(answer) => {
                self.tasks.remove(&sent.id);
                if world.chance(world.faults.call / 4.0) {
                    world.fault("request is answered twice", format_args!("#{}", sent.id));
                    self.post(world.server.now + world.pause(LATE_MILLIS), &sent, Message::Answer(answer.clone()));
                }
                self.post(world.server.now, &sent, Message::Answer(answer));
            }
        }
    }

    fn begin_call(&mut self, sent: &Sent, call: Call, start: Uptime, world: &mut World) {
        let soon = world.pause(USUAL_MILLIS);
        let late = soon + world.pause(LATE_MILLIS);
        if !world.chance(world.faults.call) {
            return self.post(start + soon, sent, Message::Call { call, reply_after: Some(soon) });
        }
        // When the call arrives, how long its reply takes, and the error that the caller gets instead.
        let (fault, arrival, reply_after, error) = match world.rng.u8(..7) {
            0 => ("call is forbidden", None, None, Some(CallError::Forbidden)),
            1 => ("call is throttled", None, None, Some(CallError::TooManyRequests)),
            2 => ("call is lost", None, None, Some(CallError::Timeout)),
            3 => ("call commits, then times out", Some(soon), None, Some(CallError::Timeout)),
            4 => ("call times out, then commits", Some(late), None, Some(CallError::Timeout)),
            5 => ("call arrives late", Some(late), Some(soon), None),
            _ => ("call is answered late", Some(soon), Some(late), None),
        };
        world.fault(fault, format_args!("#{} {call}", sent.id));
        self.has_broken_watches |= arrival == Some(late) && world.chance(5.0 * world.faults.watch);
        if let Some(delay) = arrival {
            self.post(start + delay, sent, Message::Call { call, reply_after });
        }
        if let Some(error) = error {
            self.post(start + soon, sent, Message::Reply(Err(error)));
        }
    }

    fn post(&mut self, due: Uptime, sent: &Sent, message: Message) {
        self.posted += 1;
        self.messages.insert((due, self.posted), (sent.clone(), message));
    }
}
