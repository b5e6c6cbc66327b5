//! The loop: a worker takes a burst, runs it through the pipeline and sends it on, before it takes the next.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::Duration;

use super::handover::Outbox;
use super::ports::{Buffer, Ports};
use super::report::Report;
use super::spread::Spreader;
use crate::bell::Bell;
use crate::{Action, BURST, Frame, Pipeline, clock};

/// How long a worker keeps looking before it sleeps. Under load, waking it would cost more.
const LINGER: Duration = Duration::from_micros(50);
/// The longest that it sleeps, and so holds on to an old configuration.
const NAP: Duration = Duration::from_millis(100);

/// Something to do on a worker's thread, between two turns.
pub(super) type Errand<P> = Box<dyn FnOnce(&mut Worker<P>) + Send>;

pub(super) struct Worker<P> {
    pub ports: P,
    pub report: Report,
    pipeline: Pipeline,
    outbox: Outbox,
    spreader: Option<Spreader>,
    burst: Vec<Buffer>,
    frames: Vec<Frame<'static>>,
}

impl<P: Ports> Worker<P> {
    pub fn new(ports: P, pipeline: Pipeline, outbox: Outbox, spreader: Option<Spreader>) -> Self {
        let (burst, frames) = (Vec::with_capacity(BURST), Vec::with_capacity(BURST));
        Self { ports, report: Report { workers: 1, ..Report::default() }, pipeline, outbox, spreader, burst, frames }
    }

    /// Runs until nobody can send errands any more.
    pub fn run(mut self, errands: &Receiver<Errand<P>>, bell: &Arc<Bell>, busy_poll: bool) -> P {
        let (mut last_busy, mut armed) = (Duration::ZERO, false);
        loop {
            match errands.try_recv() {
                Ok(errand) => {
                    errand(&mut self);
                    last_busy = clock::monotonic();
                }
                Err(TryRecvError::Disconnected) => return self.ports,
                Err(TryRecvError::Empty) if armed && self.spreader.as_ref().is_none_or(Spreader::is_empty) => {
                    self.ports.wait(bell.as_fd(), NAP);
                }
                Err(TryRecvError::Empty) => {}
            }
            if std::mem::take(&mut armed) {
                bell.disarm();
            }

            let now = clock::monotonic();
            if self.turn(now, busy_poll) {
                last_busy = now;
            } else if !busy_poll && now.saturating_sub(last_busy) > LINGER {
                bell.arm();
                armed = true;
            }
        }
    }

    /// Returns whether there is reason to stay awake.
    fn turn(&mut self, now: Duration, busy_poll: bool) -> bool {
        self.pipeline.begin(now);
        let held_up = self.spreader.as_mut().is_some_and(|spreader| !spreader.has_room());
        if !held_up {
            self.ports.receive(&mut self.burst);
        }
        let received = self.burst.len();
        self.report.received += received as u64;
        let mut busy = received > 0;
        if busy {
            if let Some(spreader) = &mut self.spreader {
                spreader.steer(&mut self.burst);
                self.report.spread += (received - self.burst.len()) as u64;
            }
            self.process();
        }

        for from in 0..self.spreader.as_ref().map_or(0, Spreader::workers) {
            self.spreader.iter_mut().for_each(|spreader| spreader.collect(from, &mut self.burst));
            if !self.burst.is_empty() {
                busy = true;
                self.process();
            }
        }

        self.outbox.publish();
        let unfinished = self.ports.flush(&mut self.pipeline);
        if held_up && !busy && !busy_poll {
            // The worker that is behind may be waiting for this very CPU.
            std::thread::yield_now();
        }
        busy || unfinished || held_up
    }

    fn process(&mut self) {
        let Self { ports, report, outbox, .. } = self;
        self.frames.extend(self.burst.drain(..).map(Buffer::into_frame));
        self.pipeline.process_burst(&mut self.frames);
        for frame in &self.frames {
            let buffer = Buffer::from_frame(frame);
            let left = match frame.verdict().action() {
                Action::Forward => tally(ports.send(buffer), &mut report.sent, &mut report.unsent),
                Action::Pass => tally(ports.pass(buffer), &mut report.passed, &mut report.unpassed),
                Action::Agent => {
                    let taken = outbox.push(&frame.verdict(), frame.packet());
                    *if taken { &mut report.handed_over } else { &mut report.shed } += 1;
                    Some(buffer)
                }
                Action::Drop => {
                    report.dropped += 1;
                    Some(buffer)
                }
            };
            if let Some(buffer) = left {
                ports.free(buffer);
            }
        }
        self.frames.clear();
    }
}

/// Counts an attempt, and returns the buffer if it failed.
#[inline]
fn tally(attempt: Result<(), Buffer>, done: &mut u64, failed: &mut u64) -> Option<Buffer> {
    *if attempt.is_ok() { done } else { failed } += 1;
    attempt.err()
}
