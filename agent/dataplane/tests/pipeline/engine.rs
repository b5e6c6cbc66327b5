//! The native engines' loop, on ports in memory and the real clock.

use std::collections::BTreeMap;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fulmar_dataplane::clock::{self, WallOffset};
use fulmar_dataplane::engine::memory::{Memory, Wire};
use fulmar_dataplane::engine::{Buffers, Crew, Inboxes, Options, Report};
use fulmar_dataplane::trace::{self, SOME_NEXT_HOP, Tracer};
use fulmar_dataplane::{Reason, Settings, Tables};
use fulmar_wire::{Bandwidth, UNDERLAY_OVERHEAD};
use nix::poll::{PollFd, PollFlags, poll};

use crate::allocations::ALLOCATIONS;
use crate::draft::Draft;
use crate::fixture::*;
use crate::rig::XDP;

const BUFFERS: u32 = 512;
const FLOWS: u32 = 64;

/// Plays frames once, and keeps those that leave.
#[derive(Default)]
struct Tape {
    frames: Vec<Vec<u8>>,
    played: usize,
    left: Vec<(Option<u32>, Vec<u8>)>,
    /// It refuses every frame.
    full: bool,
    /// It takes every frame, and keeps none.
    forgetful: bool,
    /// The thread's allocations by the first frame to arrive or leave, and by the last.
    allocations: Option<(u64, u64)>,
}

impl Tape {
    fn of(frames: Vec<Vec<u8>>) -> Self {
        Self { frames, ..Self::default() }
    }

    fn note_allocations(&mut self) {
        self.allocations.get_or_insert((ALLOCATIONS.get(), 0)).1 = ALLOCATIONS.get();
    }
}

impl Wire for Tape {
    fn arrive(&mut self, room: &mut [u8]) -> Option<(usize, u32)> {
        let len = self.frames.get(self.played)?.len();
        room[..len].copy_from_slice(&self.frames[self.played]);
        self.played += 1;
        self.note_allocations();
        Some((len, 1))
    }

    fn leave(&mut self, frame: &[u8], device: Option<u32>) -> bool {
        if !self.full && !self.forgetful {
            self.left.push((device, frame.to_vec()));
        }
        self.note_allocations();
        !self.full
    }
}

struct Run {
    tables: Arc<Tables>,
    crew: Crew<Memory<Tape>>,
    inboxes: Inboxes,
    report: Report,
}

/// Spreads the tapes' frames over a worker for each, and returns once all frames and buffers are accounted for.
fn run(mut settings: Settings, tapes: Vec<Tape>) -> Run {
    settings.wall_offset = WallOffset::between(clock::monotonic(), NOW);
    settings.policy.freshness = 90 * SECOND;
    let (workers, frames) = (tapes.len(), tapes.iter().map(|tape| tape.frames.len() as u64).sum::<u64>());
    let tables = Tables::native(settings, NOW, workers).unwrap();
    let options = Options { spread: true, ..Options::default() };
    let (crew, inboxes) = Crew::start(&tables, Memory::over(tapes, BUFFERS).unwrap(), &options).unwrap();
    let total = workers as u64 * u64::from(BUFFERS);
    let deadline = Instant::now() + 60 * SECOND;
    loop {
        let report = crew.report();
        let buffers = Buffers { total, free: total, ..Buffers::default() };
        if (report.received, report.finished(), report.buffers) == (frames, frames, buffers) {
            return Run { tables, crew, inboxes, report };
        }
        assert!(Instant::now() < deadline, "{frames} frames are not accounted for: {report:?}");
        std::thread::sleep(MS);
    }
}

impl Run {
    fn left(&self) -> Vec<Vec<(Option<u32>, Vec<u8>)>> {
        self.crew.visit(|_, ports| ports.wire.left.clone())
    }

    fn reserved(&self) -> u64 {
        let slot = self.tables.snapshot().slot(link_to(PARENT)).unwrap();
        self.tables.counters(slot).unwrap().reason(Reason::RESERVED)
    }
}

/// `count` frames that take turns among the flows. Each ends with its flow and its own number.
fn numbered(draft: &Draft, count: u32) -> Vec<Vec<u8>> {
    let frame = |number: u32| {
        draft.edited(|packet| {
            let end = packet.len() - 8;
            packet[3] = (number % FLOWS) as u8;
            packet[end..].copy_from_slice([(number % FLOWS).to_be_bytes(), number.to_be_bytes()].as_flattened());
        })
    };
    (0..count).map(frame).collect()
}

/// One frame for each way that the loop knows: out, out and longer, the kernel, the agent, and nowhere.
fn of_every_kind() -> Vec<Vec<u8>> {
    vec![
        Draft::through(PARENT, CHILD).reserved().frame(),
        Draft::through(PARENT, CHILD_V6).frame(),
        trace::frame(v4(9, 9, 22), v4(9, 1, 22), b"not ours").unwrap(),
        Draft::through(PARENT, CHILD_UNRESOLVED).frame(),
        Draft::through(PARENT, CHILD).edited(|packet| packet.truncate(10)),
    ]
}

#[test]
fn each_frame_goes_where_its_verdict_says() {
    let frames = of_every_kind();
    let mut run = run(router(), vec![Tape::of(frames.clone())]);
    let Report { sent, passed, handed_over, dropped, .. } = run.report;
    assert_eq!([sent, passed, handed_over, dropped], [2, 1, 1, 1]);

    let mut xdp = Tracer::new(XDP, router(), NOW).unwrap();
    let mut sent = |frame| (Some(SOME_NEXT_HOP.device), xdp.run(frame, NOW).unwrap().frame);
    assert_eq!(run.left(), [[sent(&frames[0]), sent(&frames[1]), (None, frames[2].clone())]]);

    let mut handed = Vec::new();
    assert!(run.inboxes.bfd.may_sleep() && !run.inboxes.others.may_sleep());
    run.inboxes.others.take(10, |verdict, packet| handed.push((verdict.reason(), packet.to_vec())));
    assert_eq!(handed, [(Reason::BEST_EFFORT, Draft::through(PARENT, CHILD_UNRESOLVED).forwarded())]);
}

#[test]
fn a_packet_for_the_agent_wakes_it() {
    let run = run(router(), vec![Tape::default()]);
    let rung = |wait: u16| poll(&mut [PollFd::new(run.inboxes.others.as_fd(), PollFlags::POLLIN)], wait) == Ok(1);
    assert!(run.inboxes.others.may_sleep() && !rung(0));
    run.crew.visit(|_, ports| ports.wire.frames.push(Draft::through(PARENT, CHILD_UNRESOLVED).frame()));
    assert!(rung(60_000));
}

#[test]
fn a_full_queue_to_the_agent_sheds_only_its_own_kind() {
    let plain = Draft::through(PARENT, CHILD_UNRESOLVED).sized(1400);
    let mut frames = vec![plain.frame(); 500];
    frames.push(plain.reserved().frame());
    let mut run = run(router(), vec![Tape::of(frames)]);
    assert!(run.report.shed > 100, "{:?}", run.report);
    let mut reasons = Vec::new();
    run.inboxes.others.take(1000, |verdict, _| reasons.push(verdict.reason()));
    assert_eq!((reasons.len() as u64, reasons[0]), (run.report.handed_over, Reason::RESERVED));
}

#[test]
fn devices_that_refuse_everything_cost_no_buffer() {
    let frames = [numbered(&Draft::through(PARENT, CHILD), 4 * BUFFERS), of_every_kind()].concat();
    let tapes = [frames, Vec::new()].map(|frames| Tape { full: true, ..Tape::of(frames) });
    let Report { sent, unsent, unpassed, .. } = run(router(), tapes.into()).report;
    assert_eq!([sent, unsent, unpassed], [0, 4 * u64::from(BUFFERS) + 2, 1]);
}

#[test]
fn every_worker_gets_flows_of_one_link_and_each_flow_stays_whole_and_in_order() {
    for ingress in [PARENT, PARENT_V6] {
        let frames = numbered(&Draft::through(ingress, CHILD), 50 * FLOWS);
        let run = run(router(), vec![Tape::default(), Tape::of(frames), Tape::default()]);
        let mut flows = BTreeMap::<u32, (usize, Vec<u32>)>::new();
        for (worker, left) in run.left().into_iter().enumerate() {
            assert!(left.len() >= 50 * FLOWS as usize / 10, "worker {worker} sent {} frames", left.len());
            for (_, frame) in left {
                let [flow, number] = [8, 4].map(|back| &frame[frame.len() - back..][..4]);
                let [flow, number] = [flow, number].map(|word| u32::from_be_bytes(word.try_into().unwrap()));
                let (first_worker, numbers) = flows.entry(flow).or_insert((worker, Vec::new()));
                assert_eq!(*first_worker, worker, "flow {flow}");
                numbers.push(number);
            }
        }
        for flow in 0..FLOWS {
            assert!(flows[&flow].1.iter().copied().eq((0..50).map(|turn| turn * FLOWS + flow)), "flow {flow}");
        }
    }
}

#[test]
fn workers_share_a_reservation_which_two_routers_would_each_grant() {
    const PACKET_TIME: Duration = Duration::from_millis(125);
    let settings = || router_with(|it| it.policy.burst = 80 * PACKET_TIME);
    let draft = Draft::through(PARENT, CHILD).reserving(1, Bandwidth::from_kbps(64)).sized(1000 - UNDERLAY_OVERHEAD);
    let frames = numbered(&draft, 10 * FLOWS);

    let start = Instant::now();
    let shared = run(settings(), vec![Tape::of(frames.clone()), Tape::default()]);
    // Workers that race past the limit overshoot it by a packet each.
    let earned = 80 + start.elapsed().div_duration_f64(PACKET_TIME) as u64 + 2;
    assert!(shared.crew.reports().iter().all(|worker| worker.sent > 100));
    assert!((80..=earned).contains(&shared.reserved()), "{} of {earned}", shared.reserved());

    let apart = frames.chunks(frames.len() / 2).map(|half| run(settings(), vec![Tape::of(half.to_vec())]).reserved());
    assert!(apart.sum::<u64>() >= 160);
}

#[test]
fn a_worker_allocates_nothing() {
    let allocations = |forgetful| {
        let kinds = of_every_kind().into_iter().cycle().take(2000).collect();
        let frames = [kinds, numbered(&Draft::through(PARENT, CHILD).reserved(), 2000)].concat();
        let tapes = [frames, Vec::new()].map(|frames| Tape { forgetful, ..Tape::of(frames) });
        let counts = run(router(), tapes.into()).crew.visit(|_, ports| ports.wire.allocations.unwrap());
        counts.into_iter().map(|(first, last)| last - first).collect::<Vec<_>>()
    };
    assert_eq!(allocations(true), [0, 0]);
    assert!(allocations(false).iter().all(|&count| count > 100), "the count misses a wire that allocates");
}

#[test]
fn a_cpu_that_is_not_there_is_named() {
    let tables = Tables::native(router(), NOW, 1).unwrap();
    let options = Options { cpus: vec![100_000], ..Options::default() };
    let error = Crew::start(&tables, Memory::over(vec![Tape::default()], 1).unwrap(), &options).err().unwrap();
    assert!(error.to_string().contains("CPU 100000"), "{error}");
}
