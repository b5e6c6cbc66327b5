//! The system calls that load a program with the verifier's log switched on.

use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::{io, mem};

use aya_obj::generated::{
    BPF_F_XDP_HAS_FRAGS, bpf_attach_type, bpf_attr, bpf_cmd, bpf_func_info, bpf_prog_info, bpf_prog_type,
};
use aya_obj::{Function, Program, ProgramSection};

const LOG_PATH: u32 = 1;
const LOG_STATISTICS: u32 = 4;
/// The most of a log that is kept.
const LOG_BYTES: usize = 16 << 20;

/// What the kernel knows of a program that it took.
pub struct Info {
    pub verified_instructions: u32,
    /// The BTF ids of the functions that the verifier did not remove as dead code, in the program's order.
    pub functions: Vec<u32>,
}

pub fn types(btf: &[u8]) -> io::Result<OwnedFd> {
    let mut attr = blank();
    attr.__bindgen_anon_7.btf = address(btf.as_ptr());
    attr.__bindgen_anon_7.btf_size = btf.len() as u32;
    // SAFETY: `btf` outlives the call, which returns a new descriptor.
    unsafe { bpf(bpf_cmd::BPF_BTF_LOAD, &mut attr).map(|fd| OwnedFd::from_raw_fd(fd)) }
}

/// Returns the program and the verifier's statistics, or the refusal and the way that led to it.
pub fn program(program: &Program, code: &Function, types: BorrowedFd) -> (io::Result<OwnedFd>, String) {
    match try_program(program, code, types, LOG_STATISTICS) {
        // The first error stands: with the long log, Linux 6.1 may only say that it did not fit.
        (Err(error), _) => (Err(error), try_program(program, code, types, LOG_PATH | LOG_STATISTICS).1),
        accepted => accepted,
    }
}

fn try_program(program: &Program, code: &Function, types: BorrowedFd, level: u32) -> (io::Result<OwnedFd>, String) {
    let (kind, hook, flags) = match program.section {
        ProgramSection::Xdp { frags, attach_type } => {
            let flags = if frags { BPF_F_XDP_HAS_FRAGS } else { 0 };
            (bpf_prog_type::BPF_PROG_TYPE_XDP, bpf_attach_type::from(attach_type) as u32, flags)
        }
        ProgramSection::SchedClassifier => (bpf_prog_type::BPF_PROG_TYPE_SCHED_CLS, 0, 0),
        _ => return (Err(io::Error::other("it is neither for XDP nor for tc")), String::new()),
    };
    let (functions, lines) = (code.func_info.func_info_bytes(), code.line_info.line_info_bytes());
    let mut log = vec![0u8; LOG_BYTES];

    let mut attr = blank();
    // SAFETY: every member of the union is integers alone.
    let load = unsafe { &mut attr.__bindgen_anon_3 };
    (load.prog_type, load.expected_attach_type, load.prog_flags) = (kind as u32, hook, flags);
    (load.insns, load.insn_cnt) = (address(code.instructions.as_ptr()), code.instructions.len() as u32);
    (load.license, load.prog_btf_fd) = (address(program.license.as_ptr()), types.as_raw_fd() as u32);
    (load.func_info, load.func_info_cnt) = (address(functions.as_ptr()), code.func_info.len() as u32);
    (load.line_info, load.line_info_cnt) = (address(lines.as_ptr()), code.line_info.len() as u32);
    load.func_info_rec_size = code.func_info_rec_size as u32;
    load.line_info_rec_size = code.line_info_rec_size as u32;
    (load.log_buf, load.log_size, load.log_level) = (address(log.as_mut_ptr()), LOG_BYTES as u32 - 1, level);
    // SAFETY: every buffer has the size that is given and outlives the call, which returns a new descriptor.
    let loaded = unsafe { bpf(bpf_cmd::BPF_PROG_LOAD, &mut attr).map(|fd| OwnedFd::from_raw_fd(fd)) };

    let text = log.split(|&byte| byte == 0).next().unwrap_or_default();
    (loaded, String::from_utf8_lossy(text).into_owned())
}

pub fn describe(program: BorrowedFd, code: &Function) -> io::Result<Info> {
    let mut functions = vec![bpf_func_info { insn_off: 0, type_id: 0 }; code.func_info.len()];
    // SAFETY: the struct is integers alone.
    let mut info: bpf_prog_info = unsafe { mem::zeroed() };
    (info.func_info, info.nr_func_info) = (address(functions.as_mut_ptr()), functions.len() as u32);
    info.func_info_rec_size = size_of::<bpf_func_info>() as u32;

    let mut attr = blank();
    attr.info.bpf_fd = program.as_raw_fd() as u32;
    attr.info.info = address(&raw mut info);
    attr.info.info_len = size_of::<bpf_prog_info>() as u32;
    // SAFETY: `info` and `functions` have the sizes that are given and outlive the call.
    unsafe { bpf(bpf_cmd::BPF_OBJ_GET_INFO_BY_FD, &mut attr) }?;

    let kept = functions.iter().take(info.nr_func_info as usize);
    Ok(Info { verified_instructions: info.verified_insns, functions: kept.map(|function| function.type_id).collect() })
}

fn address<T>(pointer: *const T) -> u64 {
    pointer.expose_provenance() as u64
}

fn blank() -> bpf_attr {
    // SAFETY: the union is integers alone.
    unsafe { mem::zeroed() }
}

/// # Safety
///
/// The kernel reads and writes what `attr` points to.
unsafe fn bpf(command: bpf_cmd, attr: &mut bpf_attr) -> io::Result<i32> {
    // SAFETY: the caller vouches for the pointers.
    let result = unsafe { libc::syscall(libc::SYS_bpf, command as u32, &raw mut *attr, size_of::<bpf_attr>()) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result as i32) }
}
