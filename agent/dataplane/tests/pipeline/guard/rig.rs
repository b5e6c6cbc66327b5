//! Two builds of one guard, and the packets that clients send it.

use std::net::{IpAddr, SocketAddr};
use std::sync::LazyLock;

use fulmar_dataplane::clock::{self, WallOffset};
use fulmar_dataplane::guard::{Action, Capacity, Counters, DryRun, Native, Roa, Service, Settings, Unsigned};
use fulmar_dataplane::trace;
use fulmar_wire::drkey::{Epoch, HostKey, Protocol, SecretValue};
use fulmar_wire::trailer::Trailer;
use fulmar_wire::{IsdAs, MasterKey, UnixTime};

pub const NOW: UnixTime = UnixTime::from_secs(1_800_000_000);
pub const CLIENT_AS: u32 = 64497;
/// Client and server, in each family.
pub const FAMILIES: [(&str, &str); 2] = [("192.0.2.2", "192.0.2.1"), ("2001:db8:1::2", "2001:db8::1")];
pub const PORT: u16 = 123;
pub const CAPACITY: Capacity = Capacity { packets_per_second: 1 << 14, flows: 1024, client_keys: 16 };

/// Of yesterday, today and tomorrow.
static SECRETS: LazyLock<Vec<(Epoch, SecretValue)>> = LazyLock::new(|| {
    let (master, today) = (MasterKey::new(std::array::from_fn::<u8, 16, _>(|at| at as u8)), Epoch::at(NOW));
    let epochs = [today.previous(), today, today.next()];
    epochs.map(|epoch| (epoch, SecretValue::derive(&master, Protocol::GUARD, epoch))).into()
});

pub fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

pub fn key(client: IpAddr, client_as: u32, epoch: Epoch) -> HostKey {
    let (_, secret) = SECRETS.iter().find(|(of, _)| *of == epoch).unwrap();
    secret.level1(IsdAs(client_as.into())).as_host(Protocol::GUARD, client.into())
}

/// A service on both of the server's addresses.
pub fn settings(change: impl Fn(&mut Service)) -> Settings {
    let mut services = FAMILIES.map(|(_, server)| Service::new(ip(server).into(), PORT, Unsigned::Drop));
    services.iter_mut().for_each(change);
    Settings { secrets: SECRETS.clone(), services: services.into(), ..Settings::default() }
}

/// A datagram between a client and a server.
#[derive(Clone)]
pub struct Message {
    pub client: SocketAddr,
    pub server: SocketAddr,
    pub payload: Vec<u8>,
    pub trailer: Trailer,
}

impl Message {
    pub fn new((client, server): (&str, &str)) -> Self {
        Self {
            client: (ip(client), 40_000).into(),
            server: (ip(server), PORT).into(),
            payload: b"hello".to_vec(),
            trailer: Trailer { client_as: CLIENT_AS, time: NOW, reply: false, covered: false },
        }
    }

    pub fn with(&self, change: impl FnOnce(&mut Self)) -> Self {
        let mut changed = self.clone();
        change(&mut changed);
        changed
    }

    /// The same, stamped `nanos` later.
    pub fn later(&self, nanos: i64) -> Self {
        let time = UnixTime::from_nanos(self.trailer.time.as_nanos().wrapping_add_signed(nanos));
        self.with(|message| message.trailer.time = time)
    }

    pub fn tag(&self) -> [u8; Trailer::LEN] {
        self.tag_under(Epoch::at(self.trailer.time))
    }

    pub fn tag_under(&self, epoch: Epoch) -> [u8; Trailer::LEN] {
        self.trailer.sign(&key(self.client.ip(), self.trailer.client_as, epoch), self.server, &self.payload)
    }

    /// Its frame, with `trailer` after the payload.
    pub fn ending_in(&self, trailer: &[u8]) -> Vec<u8> {
        let (from, to) = if self.trailer.reply { (self.server, self.client) } else { (self.client, self.server) };
        trace::frame(from, to, &[&self.payload, trailer].concat()).unwrap()
    }

    pub fn signed(&self) -> Vec<u8> {
        self.ending_in(&self.tag())
    }

    pub fn plain(&self) -> Vec<u8> {
        self.ending_in(&[])
    }
}

pub struct Rig {
    pub xdp: DryRun,
    pub native: Native,
    now: UnixTime,
}

impl Rig {
    pub fn new(settings: Settings) -> Self {
        Self::at(NOW, settings, &[])
    }

    pub fn at(now: UnixTime, mut settings: Settings, roas: &[Roa]) -> Self {
        settings.wall_offset = WallOffset::between(Self::UPTIME, now);
        settings.signer.wall_offset = settings.wall_offset;
        let native = Native::new(CAPACITY, &settings, roas).unwrap();
        let xdp = DryRun::new(CAPACITY, settings).unwrap();
        xdp.tables().set_owners(roas).unwrap();
        let mut rig = Self { xdp, native, now };
        rig.rewind();
        rig
    }

    const UPTIME: std::time::Duration = std::time::Duration::from_secs(1000);

    /// The kernel's clock runs on, so it is set back whenever it has gone a fifth of a second past the rig's.
    fn rewind(&mut self) {
        let (reading, now) = (clock::monotonic(), self.now);
        let rewound = self.xdp.tables().update(|settings| {
            if settings.wall_offset.wall(reading).as_nanos().abs_diff(now.as_nanos()) > 200_000_000 {
                settings.wall_offset = WallOffset::between(reading, now);
                settings.signer.wall_offset = settings.wall_offset;
            }
        });
        rewound.unwrap();
    }

    pub fn xdp_counters(&self) -> Counters {
        let report = self.xdp.tables().counters().unwrap();
        let mut sum = report.signer;
        report.services.iter().for_each(|(_, counters)| sum.add(counters));
        sum
    }

    /// Holds the builds to one action, frame and count. The reason is "other" for a frame that is not theirs.
    #[track_caller]
    pub fn run(&mut self, frame: &[u8]) -> (&'static str, Action, Vec<u8>) {
        let mut buffer = frame.to_vec();
        let (action, after) = self.native.process(Self::UPTIME, &mut buffer);
        let reason = self.native.reason().map_or("other", |reason| reason.name());
        self.rewind();
        assert_eq!(self.xdp.run(frame).unwrap(), (action, after.to_vec()), "{reason} natively, for {frame:02x?}");
        let counts = |counters: Counters| Vec::from_iter(counters.reasons().filter(|&(_, count)| count > 0));
        assert_eq!(counts(self.xdp_counters()), counts(self.native.counters()), "for {frame:02x?}");
        (reason, action, after.to_vec())
    }

    #[track_caller]
    pub fn drops(&mut self, frame: &[u8], reason: &str) {
        let (found, action, _) = self.run(frame);
        assert_eq!((found, action), (reason, Action::Drop));
    }

    #[track_caller]
    pub fn delivers(&mut self, frame: &[u8], reason: &str, delivered: &[u8]) {
        assert_eq!(self.run(frame), (reason, Action::Pass, delivered.to_vec()));
    }

    #[track_caller]
    pub fn verifies(&mut self, message: &Message) {
        self.delivers(&message.signed(), "verified", &message.plain());
    }

    #[track_caller]
    pub fn leaves(&mut self, frame: &[u8], reason: &str) {
        self.delivers(frame, reason, frame);
    }
}
