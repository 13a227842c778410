//! A worker process: maps one namespace's compiled code, confines itself, and then runs one hook after another.
//!
//! Mapping a file does not read it. A tenant's bytes are first read in [`Confined::serve`].

use std::fs::File;
use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::ptr::NonNull;

use rustix::mm::{MapFlags, ProtFlags};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustix::process::Resource;
use wasmtime::component::{Component, Linker};

use crate::call::{Call, Host};
use crate::code::Loaded;
use crate::component_info::ComponentInfo;
use crate::os::{self, Role};
use crate::protocol::{self, FromWorker, MAX_ARTIFACTS, StartCall};
use crate::scheduler_client::SchedulerClient;
use crate::{engine, imports, instance, linking};

pub const WORKER_ARGUMENT: &str = "__worker";

/// A worker's memory limits, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct MemoryLimits {
    /// The largest memory budget of any of the worker's calls.
    pub guest: u64,
    /// The most that the worker may map, besides its program and its artifacts.
    pub total: u64,
}

pub fn main(numbers: &[u64]) -> ExitCode {
    let &[parent, guest, total] = numbers else {
        eprintln!("this command is for wasched's own use");
        return ExitCode::FAILURE;
    };
    let worker = Unconfined::start(parent as u32, MemoryLimits { guest, total });
    // The worker ends when the scheduler closes the channel, so there is nowhere to report an error.
    let _ = worker.and_then(Unconfined::confine).and_then(Confined::serve);
    ExitCode::FAILURE
}

/// A worker that is ready to be confined.
pub struct Unconfined {
    pub client: SchedulerClient,
    linker: Linker<Call>,
    artifacts: Vec<NonNull<[u8]>>,
    memory_limits: MemoryLimits,
}

pub struct Confined(pub Unconfined);

impl Unconfined {
    /// Receives and maps the artifacts. The channel to the scheduler is standard input.
    pub fn start(parent: u32, memory_limits: MemoryLimits) -> io::Result<Self> {
        os::detach(parent)?;
        // A guest's recursion is stopped after 512 KiB of this thread's stack, which `ulimit -s` may not leave.
        os::limit(Resource::Stack, 8 << 20)?;
        let channel = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let artifacts = receive_files(&channel)?.iter().map(map).collect::<io::Result<_>>()?;
        let engine = engine::for_worker(memory_limits.guest).map_err(io::Error::other)?;
        let linker = imports::linker(&engine).map_err(io::Error::other)?;
        Ok(Self { client: SchedulerClient::new(channel), linker, artifacts, memory_limits })
    }

    /// Confines this process. If the kernel cannot do that, the reason is sent to the scheduler.
    pub fn confine(mut self) -> io::Result<Confined> {
        // wasmtime keeps each component's initial memory in a file in memory, which no other limit would count.
        let largest = self.artifacts.iter().map(|artifact| artifact.len() as u64).max().unwrap_or(0);
        let confined = os::restrict(self.memory_limits.total)
            .and_then(|()| os::limit(Resource::Fsize, largest))
            .and_then(|()| os::limit(Resource::Nofile, 4 + self.artifacts.len() as u64))
            .and_then(|()| os::filter_system_calls(Role::Worker));
        if let Err(why) = &confined {
            protocol::send(&mut self.client.channel, &FromWorker::Unconfined(why.to_string()))?;
        }
        confined.map(|()| Confined(self))
    }
}

impl Confined {
    fn serve(self) -> io::Result<()> {
        let Unconfined { mut client, linker, artifacts, .. } = self.0;
        let components: Vec<_> = artifacts.into_iter().map(|artifact| load(&linker, artifact)).collect();
        let infos = components.iter().map(|component| Ok(component.as_ref().map_err(String::clone)?.1.clone()));
        protocol::send(&mut client.channel, &FromWorker::Started(infos.collect()))?;
        loop {
            let start_call = protocol::receive(&mut client.channel, usize::MAX)?;
            let StartCall { artifact, job } = protocol::decode(&start_call).map_err(io::Error::other)?;
            let Some(Ok((code, _))) = components.get(artifact) else { return Err(io::ErrorKind::NotFound.into()) };
            let ending = instance::run(code, job, Host::Scheduler(&mut client));
            client.end_call(ending)?;
        }
    }
}

fn receive_files(channel: &File) -> io::Result<Vec<File>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_ARTIFACTS))];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(channel, &mut [IoSliceMut::new(&mut [0])], &mut ancillary, RecvFlags::empty())?;
    let mut files = Vec::new();
    for message in ancillary.drain() {
        if let RecvAncillaryMessage::ScmRights(descriptors) = message {
            files.extend(descriptors.map(File::from));
        }
    }
    Ok(files)
}

/// Maps an artifact for the life of the process. Only the pages that calls touch take up memory.
fn map(file: &File) -> io::Result<NonNull<[u8]>> {
    let length = file.metadata()?.len() as usize;
    // SAFETY: the kernel chooses the address, so nothing is mapped over.
    #[allow(unsafe_code)]
    let start = unsafe { rustix::mm::mmap(std::ptr::null_mut(), length, ProtFlags::READ, MapFlags::PRIVATE, file, 0) }?;
    let start = NonNull::new(start.cast()).ok_or(io::ErrorKind::InvalidData)?;
    Ok(NonNull::slice_from_raw_parts(start, length))
}

fn load(linker: &Linker<Call>, artifact: NonNull<[u8]>) -> Result<(Loaded, ComponentInfo), String> {
    // SAFETY: the mapping is never written to or removed. The artifact may be hostile, and this process is confined on
    // that assumption.
    #[allow(unsafe_code)]
    let component = unsafe { Component::deserialize_raw(linker.engine(), artifact) };
    linking::link(linker, &component.map_err(|error| format!("its compiled code does not load: {error:#}"))?)
}
