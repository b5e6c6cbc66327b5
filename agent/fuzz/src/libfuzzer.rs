//! The way into clang's libFuzzer.

use std::ffi::{CString, c_char, c_int};
use std::sync::OnceLock;
use std::{panic, process, ptr, slice};

use anyhow::ensure;

use crate::Target;

static TARGET: OnceLock<Target> = OnceLock::new();

type Test = unsafe extern "C" fn(*const u8, usize) -> c_int;

unsafe extern "C" {
    fn LLVMFuzzerRunDriver(argc: *mut c_int, argv: *mut *mut *mut c_char, test: Test) -> c_int;
}

unsafe extern "C" fn test(data: *const u8, len: usize) -> c_int {
    const NOT_FOR_THE_CORPUS: c_int = -1;
    // SAFETY: libFuzzer lends `len` bytes for the call, and never a null pointer.
    let input = unsafe { slice::from_raw_parts(data, len) };
    crate::run(TARGET.wait(), input).map_or(NOT_FOR_THE_CORPUS, |_| 0)
}

/// Fuzzes until the options say to stop, or something is found.
pub fn fuzz(target: Target, options: &[&str]) -> anyhow::Result<()> {
    TARGET.get_or_init(|| target);
    // libFuzzer keeps the input on a signal, and a server's thread would swallow its panic.
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        process::abort();
    }));

    let words = ["fulmar-fuzz"].iter().chain(options).map(|&word| CString::new(word).map(CString::into_raw));
    let mut words = words.chain([Ok(ptr::null_mut())]).collect::<Result<Vec<_>, _>>()?;
    let (mut argc, mut argv) = (words.len() as c_int - 1, words.as_mut_ptr());
    // SAFETY: `argv` holds `argc` strings and a null pointer, which outlive the call.
    let has_run = cfg!(feature = "libfuzzer") && unsafe { LLVMFuzzerRunDriver(&mut argc, &mut argv, test) } == 0;
    ensure!(has_run, "libFuzzer did not run; build this program with `make fuzz`");
    Ok(())
}
