//! Every build of the pipeline side by side.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::time::Duration;

use fulmar_dataplane::glwp::Blocked;
use fulmar_dataplane::trace::{Build, Outcome, Tracer};
use fulmar_dataplane::witness::Record;
use fulmar_dataplane::{Action, Counters, LinkId, Reason, Settings, SizeClass, Slot, Verdict};
use fulmar_wire::UnixTime;
use nix::sched::{CpuSet, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;

use crate::bursts::{self, Echo};
use crate::draft::Draft;
use crate::fixture::NOW;

/// `qemu-user` has no BPF, so there a native build stands in for XDP.
pub const XDP: Build = if option_env!("FULMAR_QEMU_USER").is_some() { Build::Native } else { Build::Xdp };
pub const BUILDS: [Build; 3] = [XDP, Build::Native, Build::Portable];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Count {
    Reason(Reason),
    Received,
    ReceivedBytes,
    Invalid,
    Congested,
    Sent,
    SentBytes,
    Priority,
    Refused,
    Relayed,
}

/// Those of a router without GLWP. The others have tests of their own.
pub fn plain_reasons() -> impl Iterator<Item = Reason> {
    Reason::all().filter(|&reason| reason != Reason::GUARANTEED && !reason.name().starts_with("glwp_"))
}

/// The counts that are not zero.
type Ledger = BTreeMap<(Slot, Count), u64>;

/// A [`Record`] that owns its packet.
#[derive(Debug, PartialEq)]
pub struct Taken {
    pub verdict: Verdict,
    pub packet: Vec<u8>,
    pub request: [u8; 32],
    pub stamp: [u8; 32],
}

/// One router in three builds, on a virtual clock. Whatever it is asked, they must agree, and so must bursts.
pub struct Rig {
    pub now: UnixTime,
    tracers: [Tracer; 3],
    echo: RefCell<Echo>,
    ledger: Ledger,
}

impl Rig {
    pub fn new(settings: Settings) -> Self {
        // XDP's caches belong to a CPU, so a thread that moved would find them cold.
        let mut cpu = CpuSet::new();
        cpu.set(sched_getcpu().unwrap()).unwrap();
        sched_setaffinity(Pid::from_raw(0), &cpu).unwrap();

        let load = |build| Tracer::new(build, settings.clone(), NOW).unwrap_or_else(|error| panic!("{error}"));
        Self { now: NOW, tracers: BUILDS.map(load), echo: Echo::new(&settings).into(), ledger: Ledger::new() }
    }

    /// Takes other settings and drains the meters. The caches stay.
    pub fn reset(&mut self, settings: Settings, now: UnixTime) {
        self.now = now;
        let tracers = self.tracers.iter_mut().chain(self.echo.get_mut().caught_up());
        tracers.for_each(|tracer| tracer.reset(settings.clone(), now).unwrap());
    }

    pub fn wait(&mut self, time: Duration) {
        self.now = self.now + time;
    }

    #[track_caller]
    pub fn run(&mut self, frame: &[u8]) -> Outcome {
        let [xdp, native, portable] = self.tracers.each_mut().map(|tracer| tracer.run(frame, self.now).unwrap());
        assert!(xdp == native, "XDP and native differ on {frame:02x?}:\n{xdp:02x?}\n{native:02x?}");
        assert!(native == portable, "the two AES differ on {frame:02x?}:\n{native:02x?}\n{portable:02x?}");
        self.echo.get_mut().expect(frame, self.now, &xdp);
        self.record(&xdp.verdict);
        xdp
    }

    /// Sends a packet that is stamped with the present time.
    #[track_caller]
    pub fn send(&mut self, draft: &Draft) -> Verdict {
        self.run(&draft.clone().sent_at(self.now).frame()).verdict
    }

    #[track_caller]
    pub fn reason(&mut self, draft: &Draft) -> &'static str {
        self.send(draft).reason().name()
    }

    pub fn slot(&self, link: LinkId) -> Slot {
        self.tracers[0].snapshot().slot(link).unwrap()
    }

    #[track_caller]
    pub fn count<T: PartialEq + Debug>(&self, link: LinkId, read: impl Fn(&Counters) -> T) -> T {
        self.agreed(|tracer| read(&tracer.tables().counters(self.slot(link)).unwrap()))
    }

    #[track_caller]
    pub fn blocked(&self) -> Vec<Blocked> {
        self.agreed(|tracer| tracer.tables().blocked(self.now))
    }

    /// Takes the witness's records.
    #[track_caller]
    pub fn records(&self) -> Vec<Taken> {
        let take = |tracer: &Tracer| {
            let mut all = Vec::new();
            tracer.tables().drain_records(|&Record { verdict, packet, request, stamp }| {
                all.push(Taken { verdict, packet: packet.to_vec(), request, stamp });
            });
            all
        };
        let records = self.agreed(take);
        for tracer in self.echo.borrow_mut().caught_up() {
            assert!(take(tracer) == records, "bursts left other records");
        }
        records
    }

    #[track_caller]
    fn agreed<T: PartialEq + Debug>(&self, read: impl Fn(&Tracer) -> T) -> T {
        let [xdp, native, portable] = self.tracers.each_ref().map(read);
        assert_eq!([&native, &portable], [&xdp; 2], "the native builds, on the left, differ from XDP");
        xdp
    }

    /// The reasons of all verdicts so far.
    pub fn reasons(&self) -> BTreeSet<Reason> {
        let reason = |&(_, count)| if let Count::Reason(reason) = count { Some(reason) } else { None };
        self.ledger.keys().filter_map(reason).collect()
    }

    /// Holds each build's counters to the verdicts so far.
    #[track_caller]
    pub fn audit(&self, context: &str) {
        let mut echo = self.echo.borrow_mut();
        for (build, tracer) in BUILDS.iter().zip(&self.tracers).chain(bursts::BUILDS.iter().zip(&*echo.caught_up())) {
            let mut counted = Ledger::new();
            for slot in tracer.snapshot().links().map(|(slot, _)| slot).chain([Slot::NONE]) {
                let counts = counts(&tracer.tables().counters(slot).unwrap());
                counted.extend(counts.into_iter().filter(|&(_, n)| n > 0).map(|(count, n)| ((slot, count), n)));
            }
            assert_eq!(counted, self.ledger, "{context}: the counters of {build:?}");
        }
    }

    fn record(&mut self, verdict: &Verdict) {
        let (from, to, reason, len) = (verdict.from(), verdict.to(), verdict.reason(), verdict.packet_len() as u64);
        let (ours, sent, full) =
            (verdict.action() != Action::Pass, reason.is_forwarded(), reason.name() == "link_full");
        for (applies, slot, count, amount) in [
            (true, from, Count::Reason(reason), 1),
            (ours, from, Count::Received, 1),
            (ours && len > 0, from, Count::ReceivedBytes, len),
            (reason.is_invalid(), from, Count::Invalid, 1),
            (full, from, Count::Congested, 1),
            (full, to, Count::Refused, 1),
            (sent, to, Count::Sent, 1),
            (sent, to, Count::SentBytes, len),
            (sent && verdict.priority(), to, Count::Priority, 1),
            (sent && verdict.action() == Action::Agent, to, Count::Relayed, 1),
        ] {
            if applies {
                *self.ledger.entry((slot, count)).or_default() += amount;
            }
        }
    }
}

fn counts(counters: &Counters) -> Vec<(Count, u64)> {
    let total = |read: &dyn Fn(SizeClass) -> u64| SizeClass::all().map(read).sum();
    let mut counts = vec![
        (Count::Received, total(&|class| counters.received(class).packets)),
        (Count::ReceivedBytes, total(&|class| counters.received(class).bytes)),
        (Count::Invalid, total(&|class| counters.invalid(class))),
        (Count::Congested, total(&|class| counters.congested(class))),
        (Count::Sent, counters.sent_in_all().packets),
        (Count::SentBytes, counters.sent_in_all().bytes),
        (Count::Priority, counters.priority()),
        (Count::Refused, counters.refused()),
        (Count::Relayed, counters.relayed()),
    ];
    counts.extend(Reason::all().map(|reason| (Count::Reason(reason), counters.reason(reason))));
    counts
}
