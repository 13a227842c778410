//! The system calls that a confined process may make. Every other one fails as if the kernel lacked it.
//!
//! None of them names a path, an address or another process, or makes a socket, a thread or a process.
//! Shared mappings are denied. Workers and compilers install the filter before they read any of a tenant's bytes.
//!
//! The only defences against speculative execution are separate processes and wasmtime's default mitigations.

use std::collections::BTreeMap;
use std::io;

use seccompiler::SeccompCmpOp::{Eq, MaskedEq};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::Role;

/// These are allowed with any arguments.
const ALLOWED: &[i64] = &[
    libc::SYS_brk,
    libc::SYS_exit,
    libc::SYS_exit_group,
    libc::SYS_getrandom,
    libc::SYS_mprotect,
    libc::SYS_mremap,
    libc::SYS_munmap,
    libc::SYS_read,
    libc::SYS_restart_syscall,
    libc::SYS_rt_sigaction,
    libc::SYS_rt_sigprocmask,
    libc::SYS_rt_sigreturn,
    libc::SYS_sched_yield,
    libc::SYS_sigaltstack,
];

/// The flags that `mmap` may be given. Shared memory would outlive its mapping, and so escape the limit on those.
const MMAP_FLAGS: i32 =
    libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED | libc::MAP_NORESERVE | libc::MAP_STACK;

/// wasmtime needs these on ARM. They reach only the process's own threads, and never sleep.
const OWN_BARRIERS: [i32; 2] =
    [libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE, libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE];

/// Permanently confines every thread of this process.
pub fn filter_system_calls(role: Role) -> io::Result<()> {
    let program = program(role).map_err(|error| io::Error::other(format!("seccomp: {error}")))?;
    seccompiler::apply_filter_all_threads(&program).map_err(|error| match error {
        seccompiler::Error::Prctl(cause) | seccompiler::Error::Seccomp(cause) => {
            io::Error::other(format!("it refuses a seccomp filter ({cause})"))
        }
        error => io::Error::other(format!("seccomp: {error}")),
    })
}

fn program(role: Role) -> Result<BpfProgram, BackendError> {
    let mut rules: BTreeMap<i64, Vec<SeccompRule>> = ALLOWED.iter().map(|&call| (call, Vec::new())).collect();
    let clocks = [libc::CLOCK_REALTIME, libc::CLOCK_MONOTONIC, libc::CLOCK_THREAD_CPUTIME_ID];
    let futex_commands = [libc::FUTEX_WAIT, libc::FUTEX_WAKE, libc::FUTEX_WAIT_BITSET, libc::FUTEX_WAKE_BITSET];
    rules.extend([
        (libc::SYS_clock_gettime, argument_in(0, &Eq, &clocks)?),
        (libc::SYS_futex, argument_in(1, &masked(libc::FUTEX_CMD_MASK), &futex_commands)?),
        (libc::SYS_madvise, argument_in(2, &Eq, &[libc::MADV_DONTNEED, libc::MADV_FREE])?),
        (libc::SYS_membarrier, argument_in(0, &Eq, &OWN_BARRIERS)?),
        (libc::SYS_mmap, argument_in(3, &masked(!MMAP_FLAGS), &[0])?),
    ]);
    match role {
        Role::Compiler => rules.extend([(libc::SYS_write, argument_in(0, &Eq, &[1, 2])?)]),
        // wasmtime keeps a component's initial memory in a sealed memfd. `close` is not allowed, so the limit on open
        // files also limits how many such files the worker can ever create.
        Role::Worker => rules.extend([
            (libc::SYS_write, Vec::new()),
            (libc::SYS_memfd_create, argument_in(1, &masked(libc::MFD_HUGETLB.cast_signed()), &[0])?),
            (libc::SYS_fcntl, argument_in(1, &Eq, &[libc::F_ADD_SEALS, libc::F_GETFD])?),
        ]),
    }
    let otherwise = SeccompAction::Errno(libc::ENOSYS.cast_unsigned());
    SeccompFilter::new(rules, otherwise, SeccompAction::Allow, std::env::consts::ARCH.try_into()?)?.try_into()
}

fn masked(mask: i32) -> SeccompCmpOp {
    MaskedEq(mask.cast_unsigned().into())
}

/// Allows a call if the argument at `index` compares with any of `values`.
fn argument_in(index: u8, comparison: &SeccompCmpOp, values: &[i32]) -> Result<Vec<SeccompRule>, BackendError> {
    let rule = |value: &i32| {
        let value = value.cast_unsigned().into();
        SeccompRule::new(vec![SeccompCondition::new(index, SeccompCmpArgLen::Dword, comparison.clone(), value)?])
    };
    values.iter().map(rule).collect()
}
