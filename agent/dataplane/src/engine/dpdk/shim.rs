//! Loads `dpdk/shim.c`, and makes its calls safe.

use std::ffi::{CStr, CString, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;

use nix::errno::Errno;

use super::DpdkError;
use crate::engine::{BURST, Buffer};

#[allow(dead_code, non_camel_case_types, clippy::undocumented_unsafe_blocks)]
mod sys {
    include!(concat!(env!("OUT_DIR"), "/dpdk.rs"));
}

const _: () = assert!(BURST <= sys::SHIM_BURST as usize);

/// Calls a function of the shim's. Its version vouches that the table is complete.
macro_rules! call {
    ($shim:expr, $function:ident($($argument:expr),*)) => {
        ($shim.0.$function.unwrap_unchecked())($($argument),*)
    };
}

/// A running DPDK. It stays until the process ends.
#[derive(Clone, Copy)]
pub struct Shim(&'static sys::shim);

/// What a driver says of a port.
#[derive(Clone)]
pub struct PortInfo {
    pub id: u16,
    pub driver: String,
    pub max_queues: u16,
    pub max_mtu: u16,
    pub mac: [u8; 6],
}

/// One pair of a started port's queues. DPDK lets one thread at a time use each, so there is one of these for each.
pub struct Queue {
    shim: Shim,
    port: u16,
    index: u16,
    device: u32,
}

impl Shim {
    /// Loads the library and starts DPDK's environment, which a process can do once.
    pub fn start(library: &Path, arguments: Vec<String>) -> Result<Self, DpdkError> {
        let shim = Self::load(library)?;
        // DPDK keeps pointers into its arguments.
        let leak = |argument| Ok(CString::new(argument).map_err(|_| Errno::EINVAL)?.into_raw());
        let init = move || {
            let argv = arguments.into_iter().map(leak).chain([Ok(ptr::null_mut())]);
            let argv: &mut [*mut c_char] = argv.collect::<Result<Vec<_>, Errno>>()?.leak();
            // SAFETY: the strings live for ever, and a null pointer follows them.
            outcome(unsafe { call!(shim, init(argv.len() as c_int - 1, argv.as_mut_ptr())) })
        };
        // It pins its caller to one CPU, and the agent's later threads would inherit that.
        let thread = std::thread::Builder::new().spawn(init).map_err(DpdkError::Threads)?;
        thread.join().unwrap_or(Err(Errno::EINVAL)).map_err(DpdkError::Environment)?;
        Ok(shim)
    }

    fn load(library: &Path) -> Result<Self, DpdkError> {
        let path = CString::new(library.as_os_str().as_bytes()).map_err(|nul| DpdkError::Library(nul.to_string()))?;
        // SAFETY: the library is the admin's choice, as the binary is, and is never unloaded. Every version of the
        // table starts with its number, and `dlerror` has a text after either call has failed.
        unsafe {
            let handle = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
            let table = if handle.is_null() { handle } else { libc::dlsym(handle, c"fulmar_dpdk".as_ptr()) };
            if table.is_null() {
                return Err(DpdkError::Library(text(libc::dlerror())));
            }
            if *table.cast::<u32>() != sys::SHIM_VERSION {
                return Err(DpdkError::Version(library.to_owned()));
            }
            Ok(Self(&*table.cast()))
        }
    }

    pub fn probe(self, device: &str) -> Option<PortInfo> {
        let (device, mut port) = (CString::new(device).ok()?, sys::shim_port::default());
        // SAFETY: both outlive the call, which on success sets `driver` to a string.
        let driver = unsafe { (call!(self, probe(device.as_ptr(), &mut port)) == 0).then(|| text(port.driver))? };
        Some(PortInfo { id: port.id, driver, max_queues: port.max_queues, max_mtu: port.max_mtu, mac: port.mac })
    }

    /// Due after all ports are probed, and before one starts.
    pub fn make_pool(self, buffers: u32, mtu: u16) -> Result<Pool, Errno> {
        // SAFETY: it takes only numbers.
        outcome(unsafe { call!(self, make_pool(buffers, mtu)) }).map(|()| Pool(self))
    }

    /// Whether the port has a link, and how many frames it has had no room for.
    pub fn state(self, port: u16) -> (bool, u64) {
        // SAFETY: DPDK checks the port's number.
        let state = unsafe { call!(self, state(port)) };
        (state.up, state.missed)
    }

    /// # Safety
    ///
    /// None of the port's queues is used from here on.
    pub unsafe fn close(self, port: u16) {
        // SAFETY: as above.
        unsafe { call!(self, close(port)) }
    }
}

/// The buffers of all ports. Every [`Buffer`] that this engine handles is one of them.
#[derive(Clone, Copy)]
pub struct Pool(Shim);

impl Pool {
    /// Starts a port, whose frames count as those of the kernel's `device`. A refusal says of which step.
    pub fn start(self, port: u16, queues: u16, mtu: u16, device: u32) -> Result<Vec<Queue>, (String, Errno)> {
        let mut step = c"start".as_ptr();
        // SAFETY: the pool exists, and `step` is always a string.
        unsafe { outcome(call!(self.0, start(port, queues, mtu, &mut step))).map_err(|cause| (text(step), cause))? };
        Ok((0..queues).map(|index| Queue { shim: self.0, port, index, device }).collect())
    }

    pub fn register_thread(self) {
        // SAFETY: DPDK runs.
        unsafe { call!(self.0, register_thread()) }
    }

    pub fn free_buffers(self) -> u64 {
        // SAFETY: the pool exists.
        unsafe { call!(self.0, free_buffers()) }.into()
    }

    /// A copy of a frame for `device`, if there is a buffer that it fits into.
    pub fn copy(self, frame: &[u8], device: u32) -> Option<Buffer> {
        let mut packet = sys::shim_packet::default();
        // SAFETY: the pool exists. The buffer is ours alone, with `len` bytes at `data` and headroom before them.
        unsafe {
            call!(self.0, allocate(&mut packet)).then_some(())?;
            if frame.len() > packet.len as usize {
                call!(self.0, release(packet.buffer));
                return None;
            }
            packet.data.copy_from_nonoverlapping(frame.as_ptr(), frame.len());
            Some(Buffer::new(packet.buffer as u64, packet.data, frame.len() as u32, device))
        }
    }

    #[inline]
    pub fn release(self, buffer: Buffer) {
        // SAFETY: the token is a buffer of the pool's, and this was the only way to it.
        unsafe { call!(self.0, release(buffer.token() as _)) }
    }
}

/// Frames on their way to or from the shim.
pub struct Batch {
    packets: [sys::shim_packet; BURST],
    len: usize,
}

// SAFETY: it stands for `Buffer`s.
unsafe impl Send for Batch {}

impl Batch {
    pub fn new() -> Self {
        Self { packets: [Default::default(); BURST], len: 0 }
    }

    /// Adds a frame, and returns whether that fills it.
    #[inline]
    pub fn push(&mut self, buffer: Buffer) -> bool {
        let len = buffer.frame().len() as u32;
        self.packets[self.len] = sys::shim_packet { buffer: buffer.token() as _, data: buffer.data(), len };
        self.len += 1;
        self.len == BURST
    }
}

impl Queue {
    /// Appends what has arrived to `burst`, up to [`BURST`] in all. `scratch` is empty, and stays so.
    #[inline]
    pub fn receive(&mut self, scratch: &mut Batch, burst: &mut Vec<Buffer>) {
        let (packets, room) = (&mut scratch.packets, BURST.saturating_sub(burst.len()) as u32);
        // SAFETY: the queue is this thread's, and there is that much room.
        let count = unsafe { call!(self.shim, receive(self.port, self.index, packets.as_mut_ptr(), room)) };
        burst.extend(packets[..count as usize].iter().map(|packet| {
            // SAFETY: the driver has given the buffer up, and leaves DPDK's 128 bytes of headroom before a frame.
            unsafe { Buffer::new(packet.buffer as u64, packet.data, packet.len, self.device) }
        }));
    }

    /// Empties `batch`, and returns how many of its frames the queue had no room for.
    #[inline]
    pub fn transmit(&mut self, batch: &mut Batch) -> u32 {
        let count = std::mem::take(&mut batch.len) as u32;
        if count == 0 {
            return 0;
        }
        // SAFETY: the queue is this thread's, and the batch held the only way to each buffer.
        count - unsafe { call!(self.shim, transmit(self.port, self.index, batch.packets.as_ptr(), count)) }
    }
}

fn outcome(code: c_int) -> Result<(), Errno> {
    if code == 0 { Ok(()) } else { Err(Errno::from_raw(-code)) }
}

/// # Safety
///
/// `string` ends in a NUL.
unsafe fn text(string: *const c_char) -> String {
    // SAFETY: as above.
    unsafe { CStr::from_ptr(string) }.to_string_lossy().into_owned()
}
