//! Timing the whole loop on ports in memory.

use std::hint::black_box;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::memory::{Memory, Wire};
use super::{Crew, Options, Report};
use crate::Tables;
use crate::bench::Frame;
use crate::trace::INGRESS_DEVICE;

const BUFFERS: u32 = 1024;

/// A link that is never idle and goes round its frames, or with none a link that only takes what is sent.
struct Replay {
    frames: Vec<Frame>,
    next: usize,
}

impl Wire for Replay {
    #[inline]
    fn arrive(&mut self, room: &mut [u8]) -> Option<(usize, u32)> {
        let frame = self.frames.get(self.next)?;
        self.next = if self.next + 1 == self.frames.len() { 0 } else { self.next + 1 };
        *room.first_chunk_mut()? = *frame;
        Some((frame.len(), INGRESS_DEVICE))
    }

    #[inline]
    fn leave(&mut self, frame: &[u8], _: Option<u32>) -> bool {
        black_box(frame);
        true
    }
}

/// Runs routers side by side for a `time`, each with one busy link and a worker on each of its CPUs. Returns the
/// packets a second that they send together, or an error if any frame ended otherwise.
pub fn rate(routers: &[(Arc<Tables>, &[usize])], frames: &[Frame], time: Duration) -> io::Result<f64> {
    let start = |(tables, cpus): &(Arc<Tables>, &[usize])| {
        let wire = |worker| Replay { frames: if worker == 0 { frames.to_vec() } else { Vec::new() }, next: 0 };
        let ports = Memory::over((0..cpus.len()).map(wire).collect(), BUFFERS)?;
        Ok(Crew::start(tables, ports, &Options { cpus: cpus.to_vec(), spread: true, busy_poll: true })?.0)
    };
    let crews = routers.iter().map(start).collect::<io::Result<Vec<_>>>()?;
    let read = |pause| {
        std::thread::sleep(pause);
        (Instant::now(), crews.iter().map(Crew::report).sum::<Report>())
    };
    let ((began, before), (ended, after)) = (read(time / 4), read(time));
    if after.sent != after.finished() {
        return Err(io::Error::other(format!("only {} of {} frames were sent on", after.sent, after.finished())));
    }
    Ok((after.sent - before.sent) as f64 / (ended - began).as_secs_f64())
}
