//! A call that runs in a worker while the scheduling thread goes on with other pods.
//!
//! Each call has a thread that waits for the worker and decodes its messages. Only the reads are passed to the
//! scheduling thread, which owns the cluster.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::task::Waker;
use std::time::Duration;

use wasched_cluster::{Access, Basis, Cluster, Object, PausedView, Row, Scene, Transaction, View, kind};

use super::code::TenantCode;
use super::request_server::{Report, RequestServer};
use crate::called::{Called, Output};
use crate::failure::{Failure, FailureKind};
use crate::host_state::HostState;
use crate::job::Job;
use crate::os;
use crate::protocol::{Reply, Request};

/// The result of [`BackgroundCall::serve`].
pub enum Progress {
    /// The call is still running, and had no read to serve.
    Running,
    /// A read was served.
    Served,
    /// The call has ended. Its answer is valid for as long as this basis holds.
    Ended(Box<Result<Called<Output>, Failure>>, Basis),
    /// The call has ended, but its answer is useless because something that it read has changed.
    Outdated,
}

/// What the call's thread needs the scheduling thread to handle.
enum CallEvent {
    Reads(Vec<Request>),
    /// The call has ended, and took this long, including its reads.
    End(Report, Duration),
}

/// A call that [`Plugin::begin`](crate::Plugin::begin) has started. It sees one state of the cluster, or is outdated.
pub struct BackgroundCall {
    events: Receiver<CallEvent>,
    replies: Sender<(Reply, Duration)>,
    subject: Subject,
    view: PausedView,
    host_state: HostState,
    server: RequestServer,
    time: Duration,
}

/// The parts of a [`Scene`] other than the cluster, and the policy's grants.
struct Subject {
    pod: Arc<Object>,
    batch: Arc<[Row]>,
    capacity: Option<Vec<u32>>,
    now: i64,
    access: Access,
}

impl BackgroundCall {
    pub(crate) fn begin(code: &TenantCode, job: Job, host_state: HostState, view: &View, waker: &Waker) -> Self {
        let scene = view.scene();
        let access = view.access();
        let (event_sender, events) = mpsc::channel();
        let (replies, reply_receiver) = mpsc::channel();
        if let Err(error) = start_thread(code.clone(), job, event_sender.clone(), reply_receiver, waker.clone()) {
            let failure = FailureKind::Host(format!("no thread can be started for its worker: {error}"));
            let _ = event_sender.send(CallEvent::End(Err(failure), Duration::ZERO));
            waker.wake_by_ref();
        }
        let subject = Subject {
            pod: Arc::new(scene.pod.clone()),
            batch: scene.batch.clone(),
            capacity: scene.capacity.map(<[u32]>::to_vec),
            now: scene.now,
            access: access.clone(),
        };
        Self {
            events,
            replies,
            subject,
            view: PausedView::new(scene, access),
            host_state,
            server: RequestServer::new(job.budget.fuel),
            time: Duration::ZERO,
        }
    }

    /// Serves the call's next read, or its end, if one is waiting. It never blocks, and leaves the cluster unchanged.
    ///
    /// `prepare` applies again the uncommitted changes that were in place when the call began.
    pub fn serve(&mut self, cluster: &mut Cluster, prepare: impl FnOnce(&mut Transaction)) -> Progress {
        let event = match self.events.try_recv() {
            Ok(event) => event,
            Err(TryRecvError::Disconnected) => {
                CallEvent::End(Err(FailureKind::Host("its thread ended".into())), Duration::ZERO)
            }
            Err(TryRecvError::Empty) => {
                if self.view.basis().is_far_behind(cluster) {
                    self.view.catch_up(cluster);
                }
                return Progress::Running;
            }
        };
        let began = os::thread_cpu_time();
        let spent = || os::thread_cpu_time().saturating_sub(began);
        let Self { subject, view, host_state, server, .. } = self;
        match event {
            CallEvent::Reads(requests) => {
                let reply = subject.read(cluster, prepare, view, |view| server.serve(view, host_state, &requests));
                let reply = reply.unwrap_or_else(|| Err(FailureKind::Host("the cluster has changed".into())));
                self.time += spent();
                let _ = self.replies.send((reply, spent()));
                Progress::Served
            }
            CallEvent::End(report, time) => {
                let called = subject.read(cluster, prepare, view, |view| {
                    let ending = server.end(view, host_state, report);
                    host_state.finish(view, ending)
                });
                self.time = self.time.max(time) + spent();
                called.map_or(Progress::Outdated, |called| Progress::Ended(Box::new(called), self.view.basis().clone()))
            }
        }
    }

    /// The time spent on the call's reads so far. Once the call has ended, this includes the worker's time.
    pub fn time(&self) -> Duration {
        self.time
    }
}

impl Subject {
    /// Passes the call's view to `read`, or returns `None` if the call is outdated. A pod that waits for its volumes is
    /// already assumed on its node, and is taken off for the read so that it does not count itself.
    fn read<T>(
        &self,
        cluster: &mut Cluster,
        prepare: impl FnOnce(&mut Transaction),
        view: &mut PausedView,
        read: impl FnOnce(&mut View) -> T,
    ) -> Option<T> {
        let mut cluster = Transaction::begin(cluster);
        prepare(&mut cluster);
        if cluster.get(kind::POD, self.pod.key()).is_some_and(|shown| !shown.is_pending()) {
            cluster.apply(self.pod.clone());
        }
        let capacity = self.capacity.as_deref();
        let scene = Scene { capacity, ..Scene::new(&cluster, &self.pod, &self.batch, self.now) };
        let answer = view.resume(scene, &self.access, read);
        cluster.erase();
        answer
    }
}

fn start_thread(
    code: TenantCode,
    job: Job,
    events: Sender<CallEvent>,
    replies: Receiver<(Reply, Duration)>,
    waker: Waker,
) -> std::io::Result<()> {
    let args = job.args.to_owned();
    let job = Job { args: "", ..job };
    let tell = move |event| {
        let _ = events.send(event);
        waker.wake_by_ref();
    };
    let exchange_messages = move || {
        let (report, time) = code.run_in_turn(Job { args: &args, ..job }, &mut |requests| {
            tell(CallEvent::Reads(requests));
            replies
                .recv()
                .unwrap_or_else(|_| (Err(FailureKind::Host("nobody waits for the call".into())), Duration::ZERO))
        });
        tell(CallEvent::End(report, time));
    };
    std::thread::Builder::new().name("tenant-call".into()).stack_size(512 << 10).spawn(exchange_messages).map(drop)
}
