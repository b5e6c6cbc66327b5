//! A thread that moves datagrams between two sockets, through one end.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::net::UdpSocket;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use fulmar_wire::{ClockOffset, UnixTime};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::batch::Batch;
use super::reason::Counters;
use super::{Datagram, End, Reason};

/// How many queries may wait for a key, and how long: enough for a second key server to be tried.
const MAX_HELD: usize = 1024;
const HOLD: Duration = Duration::from_millis(1500);
const RETRY_MILLIS: u8 = 5;

pub(super) struct Worker {
    pub end: Box<dyn End>,
    /// Faces the clients.
    pub front: UdpSocket,
    /// Faces the server.
    pub back: UdpSocket,
    pub counters: Arc<Counters>,
    pub clock_offset: ClockOffset,
}

impl Worker {
    pub fn run(mut self) -> io::Result<Infallible> {
        let (mut batch, mut held) = (Batch::new(), VecDeque::new());
        loop {
            let mut sockets = [&self.front, &self.back].map(|socket| PollFd::new(socket.as_fd(), PollFlags::POLLIN));
            match poll(&mut sockets, if held.is_empty() { PollTimeout::NONE } else { RETRY_MILLIS.into() }) {
                Ok(_) | Err(Errno::EINTR) => {}
                Err(error) => return Err(error.into()),
            }
            let [queries, answers] = sockets.map(|socket| socket.any().unwrap_or(true));
            let now = UnixTime::from(SystemTime::now()) + self.clock_offset;
            if answers {
                self.answers(&mut batch, now);
            }
            self.retry(&mut batch, &mut held, now);
            if queries {
                self.queries(&mut batch, &mut held, now);
            }
        }
    }

    fn answers(&mut self, batch: &mut Batch, now: UnixTime) {
        let answers = batch.receive(&self.back);
        for answer in answers.iter_mut() {
            let outcome = self.end.answer(answer, now);
            self.settle(answer, outcome);
        }
        let count = answers.len();
        self.counters.add(Reason::SendFailed, batch.send(&self.front, count));
    }

    fn queries(&mut self, batch: &mut Batch, held: &mut VecDeque<(Instant, Datagram)>, now: UnixTime) {
        let queries = batch.receive(&self.front);
        for query in queries.iter_mut() {
            let outcome = self.end.query(query, now, held.len() < MAX_HELD);
            if outcome == Err(Reason::Waiting) {
                held.push_back((Instant::now(), query.clone()));
            }
            self.settle(query, outcome);
        }
        let count = queries.len();
        self.counters.add(Reason::SendFailed, batch.send(&self.back, count));
    }

    fn retry(&mut self, batch: &mut Batch, held: &mut VecDeque<(Instant, Datagram)>, now: UnixTime) {
        while let Some((since, mut query)) = held.pop_front() {
            let outcome = self.end.query(&mut query, now, since.elapsed() < HOLD);
            if outcome == Err(Reason::Waiting) {
                return held.push_front((since, query));
            }
            self.settle(&mut query, outcome);
            self.counters.add(Reason::SendFailed, batch.send_one(&self.back, query));
        }
    }

    /// Counts a datagram, and empties it unless it goes on.
    fn settle(&self, datagram: &mut Datagram, outcome: Result<Reason, Reason>) {
        let (Ok(reason) | Err(reason)) = outcome;
        self.counters.add(reason, 1);
        if reason == Reason::Failed && self.front.send_to(&datagram.bytes, datagram.peer).is_err() {
            self.counters.add(Reason::SendFailed, 1);
        }
        if outcome.is_err() {
            datagram.bytes.clear();
        }
    }
}
