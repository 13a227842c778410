//! A worker process: maps one namespace's compiled code, confines itself, and then runs one hook after another.
//!
//! Mapping a file reads nothing of it. The first look at a tenant's bytes is in [`Confined::serve`].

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
use crate::link::Link;
use crate::os::{self, Role};
use crate::protocol::{self, FromWorker, MAX_ARTIFACTS, Order};
use crate::{engine, imports, instance, linking};

pub const WORKER_ARGUMENT: &str = "__worker";

/// The memory that a worker is given, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    /// The largest budget of any of its calls.
    pub guest: u64,
    /// All that it may map, besides its program and its artifacts.
    pub total: u64,
}

pub fn main(numbers: &[u64]) -> ExitCode {
    let &[parent, guest, total] = numbers else {
        eprintln!("this command is for wasched's own use");
        return ExitCode::FAILURE;
    };
    let worker = Unconfined::start(parent as u32, Allowance { guest, total });
    // It ends when the scheduler closes the channel, and has nobody else to tell.
    let _ = worker.and_then(Unconfined::confine).and_then(Confined::serve);
    ExitCode::FAILURE
}

/// A worker that is ready to be confined.
pub struct Unconfined {
    pub link: Link,
    linker: Linker<Call>,
    artifacts: Vec<NonNull<[u8]>>,
    allowance: Allowance,
}

pub struct Confined(pub Unconfined);

impl Unconfined {
    /// The channel is standard input.
    pub fn start(parent: u32, allowance: Allowance) -> io::Result<Self> {
        os::detach(parent)?;
        // A guest's recursion is stopped after 512 KiB of this thread's stack, which `ulimit -s` may not leave.
        os::limit(Resource::Stack, 8 << 20)?;
        let channel = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let artifacts = receive_files(&channel)?.iter().map(map).collect::<io::Result<_>>()?;
        let engine = engine::for_worker(allowance.guest).map_err(io::Error::other)?;
        let linker = imports::linker(&engine).map_err(io::Error::other)?;
        Ok(Self { link: Link::new(channel), linker, artifacts, allowance })
    }

    /// If the kernel cannot do it, the scheduler is told why.
    pub fn confine(mut self) -> io::Result<Confined> {
        // wasmtime keeps each component's initial memory in a file in memory, which no other limit would count.
        let largest = self.artifacts.iter().map(|artifact| artifact.len() as u64).max().unwrap_or(0);
        let confined = os::restrict(self.allowance.total)
            .and_then(|()| os::limit(Resource::Fsize, largest))
            .and_then(|()| os::limit(Resource::Nofile, 4 + self.artifacts.len() as u64))
            .and_then(|()| os::filter_system_calls(Role::Worker));
        if let Err(why) = &confined {
            protocol::send(&mut self.link.channel, &FromWorker::Unconfined(why.to_string()))?;
        }
        confined.map(|()| Confined(self))
    }
}

impl Confined {
    fn serve(self) -> io::Result<()> {
        let Unconfined { mut link, linker, artifacts, .. } = self.0;
        let components: Vec<_> = artifacts.into_iter().map(|artifact| load(&linker, artifact)).collect();
        let infos = components.iter().map(|component| Ok(component.as_ref().map_err(String::clone)?.1.clone()));
        protocol::send(&mut link.channel, &FromWorker::Started(infos.collect()))?;
        loop {
            let order = protocol::receive(&mut link.channel, usize::MAX)?;
            let Order { artifact, job } = protocol::decode(&order).map_err(io::Error::other)?;
            let Some(Ok((code, _))) = components.get(artifact) else { return Err(io::ErrorKind::NotFound.into()) };
            let ending = instance::run(code, job, Host::Scheduler(&mut link));
            link.end_call(ending)?;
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

/// Only the pages that calls touch take up memory. The mapping lasts as long as the process.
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
