//! A real socket on the loopback device of a network namespace of the test's own.

use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use memmap2::MmapOptions;
use nix::sched::{CloneFlags, unshare};

use super::Config;
use super::ports::Sockets;
use super::queue::{Queue, Span};
use crate::engine::{Buffer, Buffers, Pool, Ports};

const LOOPBACK: u32 = 1;
const RING: u32 = 64;

#[test]
fn a_full_transmit_ring_refuses_frames_and_gives_every_buffer_back() {
    // The namespace is this thread's alone, and its loopback device is down.
    unshare(CloneFlags::CLONE_NEWNET).unwrap();
    let total = 3 * RING;
    let memory = Arc::new(MmapOptions::new().len((total as usize) << 11).map_anon().unwrap().into());
    let span = Span { memory, first: 0, buffers: total, shift: 11 };
    let queue = Queue::open(LOOPBACK, 0, 0, &span, &Config { ring: RING, ..Config::default() }).unwrap();
    assert!(!queue.zero_copy);

    let mut pool = Pool::shared(1, total).remove(0);
    let numbers: Vec<_> = (0..RING + 10).map(|_| pool.take().unwrap()).collect();
    let mut sockets = Sockets::new(vec![queue], pool);
    let mut refused = 0;
    for number in numbers {
        let data = span.memory.as_mut_ptr().wrapping_add(((number as usize) << 11) + 256);
        // SAFETY: the buffer was taken from the pool.
        if let Err(buffer) = sockets.send(unsafe { Buffer::new(number.into(), data, 60, LOOPBACK) }) {
            refused += 1;
            sockets.free(buffer);
        }
    }
    let (ring, total) = (u64::from(RING), u64::from(total));
    assert_eq!((refused, sockets.buffers()), (10, Buffers { total, free: ring, receiving: ring, sending: ring }));

    assert!(Command::new("ip").args(["link", "set", "lo", "up"]).status().unwrap().success());
    let deadline = Instant::now() + Duration::from_secs(20);
    while sockets.buffers().sending > 0 && Instant::now() < deadline {
        std::thread::yield_now();
    }
    assert_eq!(sockets.buffers(), Buffers { total, free: 2 * ring, receiving: ring, sending: 0 });
}
