//! Fallbacks for kernels other than Linux. There, cluster policies are compiled within limits, and tenants' policies do
//! not run.

use std::fs::File;
use std::io;
use std::time::Duration;

use super::Role;

fn not_linux<T>() -> io::Result<T> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "it is not Linux"))
}

pub(super) fn die_with_parent() -> io::Result<()> {
    Ok(())
}

pub fn restrict(_more_bytes: u64) -> io::Result<()> {
    not_linux()
}

pub fn filter_system_calls(_role: Role) -> io::Result<()> {
    not_linux()
}

pub fn run_when_idle(_process: u32) {}

pub fn cpu_time(_process: u32) -> io::Result<Duration> {
    not_linux()
}

pub fn is_runnable(_process: u32) -> io::Result<bool> {
    not_linux()
}

pub fn private_memory(_process: Option<u32>) -> io::Result<u64> {
    not_linux()
}

pub fn exceeds_page_table_limit(_process: u32) -> bool {
    false
}

pub fn allows_execution(_file: &File) -> bool {
    true
}

pub fn scratch_file() -> io::Result<File> {
    tempfile::tempfile()
}

/// Does nothing, because a priority applies to the whole process on these kernels.
pub fn lower_thread_priority() {}
