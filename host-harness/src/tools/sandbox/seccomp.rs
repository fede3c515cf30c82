//! The system calls that would lead out of a set of namespaces.

use anyhow::Result;
use seccompiler::SeccompCmpOp::{Eq, MaskedEq};
use seccompiler::{BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule};
use std::collections::BTreeMap;

/// x86-64 also takes each call under its number with this bit set.
const X32_BIT: i64 = 0x4000_0000;

/// A filter in the form that the kernel, and so bubblewrap, reads.
pub(super) fn filter() -> Result<Vec<u8>> {
    let argument = |index, test, value: i32| {
        SeccompRule::new(vec![SeccompCondition::new(index, SeccompCmpArgLen::Dword, test, value as u64)?])
    };
    let socket_type = |kind| argument(1, MaskedEq(0xf), kind);
    let refused = [
        // A read-only mount does not stop a connection to a socket on it.
        (libc::SYS_socket, vec![argument(0, Eq, libc::AF_UNIX)?, argument(0, Eq, libc::AF_VSOCK)?]),
        // One half of a datagram pair can still send to any path.
        (libc::SYS_socketpair, vec![socket_type(libc::SOCK_DGRAM)?, socket_type(libc::SOCK_RAW)?]),
        // A ring makes sockets without a system call.
        (libc::SYS_io_uring_setup, vec![]),
        // The kernel's keyrings hold credentials.
        (libc::SYS_keyctl, vec![]),
        (libc::SYS_add_key, vec![]),
        (libc::SYS_request_key, vec![]),
    ];
    let rules: BTreeMap<i64, Vec<SeccompRule>> =
        refused.into_iter().flat_map(|(call, rules)| [(call | X32_BIT, rules.clone()), (call, rules)]).collect();
    let refusal = SeccompAction::Errno(libc::EPERM as u32);
    let program: BpfProgram =
        SeccompFilter::new(rules, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?.try_into()?;
    let encode = |step: &seccompiler::sock_filter| {
        [&step.code.to_ne_bytes()[..], &[step.jt, step.jf], &step.k.to_ne_bytes()].concat()
    };
    Ok(program.iter().flat_map(encode).collect())
}
