//! Two sessions on a simulated link, with a virtual clock.

use std::num::NonZeroU32;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::message::{Message, State};
use super::session::{Session, Timing};
use crate::topology::BfdOptions;

const MS: Duration = Duration::from_millis(1);
const UP: [State; 2] = [State::Up; 2];

struct Link {
    ends: [Session; 2],
    now: Duration,
    /// The chance that what each end sends is lost.
    loss: [f64; 2],
    last_sent: [Option<Message>; 2],
    rng: StdRng,
}

impl Link {
    fn up(seed: u64, timing: Timing) -> Self {
        let ends = [1, 2].map(|id| Session::new(timing, NonZeroU32::new(id).unwrap(), Duration::ZERO));
        let mut link =
            Self { ends, now: Duration::ZERO, loss: [0.0; 2], last_sent: [None; 2], rng: StdRng::seed_from_u64(seed) };
        assert!(link.run_until(10 * MS, |states| states == UP).is_some());
        link
    }

    /// How long it took for the states to satisfy `done`, if they did within `limit`.
    fn run_until(&mut self, limit: Duration, done: impl Fn([State; 2]) -> bool) -> Option<Duration> {
        let start = self.now;
        while !done(self.ends.each_ref().map(Session::state)) {
            self.now = self.now.max(self.ends.iter().map(Session::deadline).min().unwrap());
            if self.now > start + limit {
                self.now = start + limit;
                return None;
            }
            for end in 0..2 {
                self.ends[end].expire(self.now);
                let Some(message) = self.ends[end].poll_transmit(self.now, self.rng.random()) else { continue };
                self.last_sent[end] = Some(message);
                if !self.rng.random_bool(self.loss[end]) {
                    self.ends[1 - end].receive(&Message::parse(&message.to_bytes()).unwrap(), self.now);
                }
            }
        }
        Some(self.now - start)
    }

    fn stays_up(&mut self) -> bool {
        self.run_until(60_000 * MS, |states| states != UP).is_none()
    }
}

#[test]
fn a_cut_in_one_direction_takes_both_ends_down_within_the_detection_time() {
    for seed in 0..50 {
        let mut link = Link::up(seed, Timing::DEFAULT);
        assert!(link.stays_up());
        link.loss[0] = 1.0;
        let took = link.run_until(5000 * MS, |states| !states.contains(&State::Up)).unwrap();
        assert!((400 * MS..=600 * MS).contains(&took), "{took:?}");
    }
}

#[test]
fn a_link_comes_up_again_after_any_spell_of_loss() {
    for seed in 0..200 {
        let mut link = Link::up(seed, Timing::DEFAULT);
        link.loss = link.rng.random();
        link.run_until(10_000 * MS, |_| false);
        link.loss = [0.0; 2];
        link.run_until(3000 * MS, |_| false);
        assert!(link.stays_up(), "seed {seed}");
    }
}

#[test]
fn a_resumed_session_does_not_flap_where_a_new_one_does() {
    let mut link = Link::up(0, Timing::DEFAULT);
    assert!(link.stays_up());
    link.ends[0] = Session::resume(Timing::DEFAULT, &link.last_sent[0].unwrap(), link.now).unwrap();
    assert!(link.stays_up());

    link.ends[0] = Session::new(Timing::DEFAULT, NonZeroU32::MIN, link.now);
    let message = link.ends[0].poll_transmit(link.now, 0.0).unwrap();
    link.ends[1].receive(&message, link.now);
    assert_eq!(link.ends[1].state(), State::Down);
}

#[test]
fn a_resumed_session_whose_neighbour_is_gone_goes_down() {
    let mut link = Link::up(0, Timing::DEFAULT);
    assert!(link.stays_up());
    link.loss = [1.0; 2];
    link.ends[0] = Session::resume(Timing::DEFAULT, &link.last_sent[0].unwrap(), link.now).unwrap();
    assert!(link.run_until(3000 * MS, |states| states[0] == State::Down).is_some());
}

#[test]
fn a_change_of_timing_does_not_flap() {
    for seed in 0..100 {
        let mut link = Link::up(seed, Timing::DEFAULT);
        for _ in 0..5 {
            let [desired_min_tx_interval, required_min_rx_interval] =
                [(); 2].map(|()| link.rng.random_range(10..2000) * MS);
            let timing = Timing { detect_mult: 3, desired_min_tx_interval, required_min_rx_interval };
            link.ends[link.rng.random_range(0..2)].set_timing(timing, link.now);
            assert!(link.stays_up(), "seed {seed}: {timing:?}");
        }
    }
}

#[test]
fn what_upstream_discards_is_discarded() {
    let up = [0x20, 0xc0, 3, 24, 0, 0, 0, 1, 0, 0, 0, 2, 0, 3, 0x0d, 0x40, 0, 3, 0x0d, 0x40, 0, 0, 0, 0];
    let message = Message::parse(&up).unwrap();
    assert_eq!((message.state, message.desired_min_tx, message.to_bytes()), (Some(State::Up), 200 * MS, up.to_vec()));

    let faults = [
        (0, 0x40),
        (1, 0xe0),
        (1, 0xd0),
        (1, 0xc4),
        (1, 0xc2),
        (1, 0xc1),
        (2, 0),
        (3, 23),
        (3, 25),
        (7, 0),
        (11, 0),
        (23, 1),
    ];
    for (at, byte) in faults {
        let mut bytes = up;
        bytes[at] = byte;
        assert_eq!(Message::parse(&bytes), None, "byte {at} = {byte:#x}");
    }
    assert!((0..up.len()).all(|len| Message::parse(&up[..len]).is_none()));
}

#[test]
fn any_valid_message_leaves_the_session_working() {
    let mut link = Link::up(0, Timing::DEFAULT);
    for _ in 0..2000 {
        let mut bytes: [u8; 24] = link.rng.random();
        (bytes[0], bytes[1], bytes[3]) = (0x20, bytes[1] & 0xc0, 24);
        bytes[20..].fill(0);
        let Some(message) = Message::parse(&bytes) else { continue };
        link.ends[0].receive(&message, link.now);
        link.run_until(5000 * MS, |_| false);
        assert_eq!(link.ends.each_ref().map(Session::state), UP, "{message:?}");
    }
}

#[test]
fn an_interface_inherits_what_it_does_not_set() {
    let router = BfdOptions { disable: Some(true), detect_mult: 5, ..BfdOptions::default() };
    let interface = BfdOptions { disable: Some(false), desired_min_tx_interval: 50 * MS, ..BfdOptions::default() };
    assert_eq!(Timing::from_options(BfdOptions::default(), router), None);
    let expected = Timing { detect_mult: 5, desired_min_tx_interval: 50 * MS, ..Timing::DEFAULT };
    assert_eq!(Timing::from_options(interface, router), Some(expected));
}
