//! A call that runs in a worker while the cluster's owner gets on with other pods.
//!
//! A thread of its own waits for the worker and decodes its messages. Only the reads come to the cluster's owner.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::task::Waker;
use std::time::Duration;

use wasched_cluster::{Access, Basis, Cluster, Object, PausedView, Row, Scene, Transaction, View, kind};

use super::code::TenantCode;
use super::service::{Report, Service};
use crate::called::{Called, Output};
use crate::failure::{Failure, FailureKind};
use crate::holdings::Holdings;
use crate::job::Job;
use crate::os;
use crate::protocol::{Reply, Request};

/// What came of [`BackgroundCall::serve`].
pub enum Progress {
    /// The call needed nothing.
    Running,
    /// A read was served.
    Served,
    /// The call has ended, and its answer stands for as long as this basis does.
    Ended(Box<Result<Called<Output>, Failure>>, Basis),
    /// The call has ended in vain, as the cluster changed what it had read.
    Outdated,
}

enum Need {
    Reads(Vec<Request>),
    /// With all the time that the call has taken, its reads included.
    End(Report, Duration),
}

/// A call that [`Plugin::begin`](crate::Plugin::begin) has started. It sees one state of the cluster, or is outdated.
pub struct BackgroundCall {
    needs: Receiver<Need>,
    replies: Sender<(Reply, Duration)>,
    subject: Subject,
    view: PausedView,
    holdings: Holdings,
    service: Service,
    time: Duration,
}

/// A [`Scene`] without its cluster, and what may be read of that.
struct Subject {
    pod: Arc<Object>,
    batch: Arc<[Row]>,
    capacity: Option<Vec<u32>>,
    now: i64,
    access: Access,
}

impl BackgroundCall {
    pub(crate) fn begin(code: &TenantCode, job: Job, holdings: Holdings, view: &View, waker: &Waker) -> Self {
        let scene = view.scene();
        let access = view.access();
        let (need_sender, needs) = mpsc::channel();
        let (replies, reply_receiver) = mpsc::channel();
        if let Err(error) = start_thread(code.clone(), job, need_sender.clone(), reply_receiver, waker.clone()) {
            let failure = FailureKind::Host(format!("no thread can be started for its worker: {error}"));
            let _ = need_sender.send(Need::End(Err(failure), Duration::ZERO));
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
            needs,
            replies,
            subject,
            view: PausedView::new(scene, access),
            holdings,
            service: Service::new(job.budget.fuel),
            time: Duration::ZERO,
        }
    }

    /// Does what the call needs, which is at most one read, and never waits. It leaves the cluster as it was.
    ///
    /// `prepare` makes the changes that were being tried out when the call began.
    pub fn serve(&mut self, cluster: &mut Cluster, prepare: impl FnOnce(&mut Transaction)) -> Progress {
        let need = match self.needs.try_recv() {
            Ok(need) => need,
            Err(TryRecvError::Disconnected) => {
                Need::End(Err(FailureKind::Host("its thread ended".into())), Duration::ZERO)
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
        let Self { subject, view, holdings, service, .. } = self;
        match need {
            Need::Reads(requests) => {
                let reply = subject.read(cluster, prepare, view, |view| service.serve(view, holdings, &requests));
                let reply = reply.unwrap_or_else(|| Err(FailureKind::Host("the cluster has changed".into())));
                self.time += spent();
                let _ = self.replies.send((reply, spent()));
                Progress::Served
            }
            Need::End(report, time) => {
                let called = subject.read(cluster, prepare, view, |view| {
                    let ending = service.end(view, holdings, report);
                    holdings.conclude(view, ending)
                });
                self.time = self.time.max(time) + spent();
                called.map_or(Progress::Outdated, |called| Progress::Ended(Box::new(called), self.view.basis().clone()))
            }
        }
    }

    /// The time spent on its reads so far, and once it has ended also its worker's.
    pub fn time(&self) -> Duration {
        self.time
    }
}

impl Subject {
    /// `None` if the call is outdated. A pod that waits for its volumes stands on its node, and must not count itself.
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
    needs: Sender<Need>,
    replies: Receiver<(Reply, Duration)>,
    waker: Waker,
) -> std::io::Result<()> {
    let args = job.args.to_owned();
    let job = Job { args: "", ..job };
    let tell = move |need| {
        let _ = needs.send(need);
        waker.wake_by_ref();
    };
    let converse = move || {
        let (report, time) = code.run_in_turn(Job { args: &args, ..job }, &mut |requests| {
            tell(Need::Reads(requests));
            replies
                .recv()
                .unwrap_or_else(|_| (Err(FailureKind::Host("nobody waits for the call".into())), Duration::ZERO))
        });
        tell(Need::End(report, time));
    };
    std::thread::Builder::new().name("tenant-call".into()).stack_size(512 << 10).spawn(converse).map(drop)
}
