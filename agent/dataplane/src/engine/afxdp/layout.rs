//! Which worker has which queue, and how many buffers that takes.

use aya::util::KernelVersion;

use super::{AfXdpError, Config, Mode};
use crate::kernel::Device;
use crate::survey::{Ethtool, ONE_PAGE_MTU};
use crate::xdp::XdpError;

/// What the kernel keeps free at the start of each buffer (`XDP_PACKET_HEADROOM`).
const KERNEL_HEADROOM: u32 = 256;
/// An Ethernet header, two VLAN tags and the checksum, all of which a driver may want room for.
const AROUND_MTU: u32 = 26;
/// The two sizes that a buffer can have.
const SMALL_BUFFER: u32 = 2048;
const LARGE_BUFFER: u32 = 4096;

const _: () = assert!(KERNEL_HEADROOM as usize >= crate::HEADROOM);

/// What matters about a device. The sockets are opened anew when it changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Nic {
    pub index: u32,
    pub name: String,
    pub mtu: u32,
    pub queues: u32,
    /// How many of the queues also send.
    pub senders: u32,
    /// Whether its XDP program runs in generic mode.
    pub generic: bool,
}

impl Nic {
    pub fn new(device: &Device, generic: bool) -> Result<Self, XdpError> {
        let channels = Ethtool::open(&device.name).and_then(|ethtool| ethtool.channels());
        let channels = channels.map_err(XdpError::kernel("count a device's queues"))?;
        let (queues, senders) = (channels.receive, channels.receive.min(channels.send));
        Ok(Self { index: device.index, name: device.name.clone(), mtu: device.mtu, queues, senders, generic })
    }

    fn fits(&self, buffer_len: u32) -> bool {
        self.mtu <= buffer_len - KERNEL_HEADROOM - AROUND_MTU
    }

    /// A frame in several pages is left to XDP, which could not redirect one before Linux 6.3.
    pub fn check_mtu(&self, kernel: KernelVersion) -> Result<(), AfXdpError> {
        if self.mtu > ONE_PAGE_MTU && !self.generic && kernel < KernelVersion::new(6, 3, 0) {
            return Err(AfXdpError::Jumbo { device: self.name.clone(), mtu: self.mtu, limit: ONE_PAGE_MTU });
        }
        Ok(())
    }

    /// The flag to bind its sockets with.
    pub fn bind_mode(&self, wanted: Mode) -> Result<u16, AfXdpError> {
        let obstacle = match (self.generic, self.fits(LARGE_BUFFER)) {
            (true, _) => Some("XDP runs in generic mode"),
            (_, false) => Some("its MTU is over 3814"),
            _ => None,
        };
        match (wanted, obstacle) {
            (Mode::ZeroCopy, Some(cause)) => Err(AfXdpError::ZeroCopy { device: self.name.clone(), cause }),
            (Mode::ZeroCopy, None) => Ok(libc::XDP_ZEROCOPY),
            (Mode::Auto, None) => Ok(0),
            _ => Ok(libc::XDP_COPY),
        }
    }
}

/// The sockets of every worker.
#[derive(Debug)]
pub struct Layout<'a> {
    /// The devices and queues of each worker that has any. It sends by its first queue of a device.
    pub workers: Vec<Vec<(&'a Nic, u32)>>,
    /// How many buffers each of them has.
    pub buffers: u32,
    pub buffer_len: u32,
}

impl<'a> Layout<'a> {
    /// A queue takes one socket, so only as many workers can send as the poorest device has queues. The others rest,
    /// unless the configuration counts on them.
    pub fn new(nics: &'a [Nic], workers: usize, config: &Config) -> Result<Self, AfXdpError> {
        let poorest = nics.iter().min_by_key(|nic| nic.senders);
        let active = poorest.map_or(0, |nic| workers.min(nic.senders as usize));
        if let Some(nic) = poorest.filter(|_| active < workers && (config.spread || !config.cpus.is_empty())) {
            return Err(AfXdpError::Queues { device: nic.name.clone(), queues: nic.senders, workers });
        }
        let queues_of = |worker: u32| {
            let of_device = |nic: &'a Nic| (worker..nic.queues).step_by(active).map(move |queue| (nic, queue));
            nics.iter().flat_map(of_device).collect::<Vec<_>>()
        };
        let workers: Vec<_> = (0..active as u32).map(queues_of).collect();
        // Enough for every ring to be full at once, so that a device that stops sending starves no other.
        // When flows are spread, a worker's buffers leave by the other workers' rings too.
        let rings = workers.first().map_or(0, Vec::len) + nics.len() * if config.spread { active } else { 1 };
        let buffer_len = if nics.iter().all(|nic| nic.fits(SMALL_BUFFER)) { SMALL_BUFFER } else { LARGE_BUFFER };
        Ok(Self { workers, buffers: rings as u32 * config.ring, buffer_len })
    }

    /// How much the kernel charges to the limit on locked memory: for each socket, the buffers that it can meet.
    pub fn locked_bytes(&self, spread: bool) -> u64 {
        let sockets: usize = self.workers.iter().map(Vec::len).sum();
        let shares = sockets * if spread { self.workers.len() } else { 1 };
        shares as u64 * u64::from(self.buffers) * u64::from(self.buffer_len)
    }

    /// The longest frame that a buffer holds.
    pub fn max_frame_len(&self) -> u32 {
        self.buffer_len - KERNEL_HEADROOM
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nic(index: u32, queues: u32, mtu: u32) -> Nic {
        Nic { index, name: format!("eth{index}"), mtu, queues, senders: queues, generic: false }
    }

    #[test]
    fn every_queue_has_one_worker_and_every_worker_can_send_on_every_device() {
        for (a, b, workers) in (1..6).flat_map(|a| (1..6).flat_map(move |b| (1..6).map(move |n| (a, b, n)))) {
            let nics = [nic(1, a, 1500), nic(2, b, 1500)];
            let layout = Layout::new(&nics, workers, &Config::default()).unwrap();
            let mut all: Vec<_> = layout.workers.iter().flatten().map(|(nic, queue)| (nic.index, *queue)).collect();
            all.sort_unstable();
            assert_eq!(all, Vec::from_iter((0..a).map(|queue| (1, queue)).chain((0..b).map(|queue| (2, queue)))));
            assert!(layout.workers.iter().all(|own| nics.iter().all(|nic| own.iter().any(|(its, _)| *its == nic))));
            let bytes = layout.workers.len() as u32 * layout.buffers * layout.buffer_len;
            assert!(bytes / (a + b) <= 16 << 20);
        }
    }

    #[test]
    fn named_workers_need_a_queue_each() {
        let (nics, config) = ([nic(1, 4, 1500), nic(2, 1, 1500)], Config { cpus: vec![0, 1], ..Config::default() });
        assert!(Layout::new(&nics, 2, &config).unwrap_err().to_string().contains("ethtool -L eth2 combined 2"));
    }

    #[test]
    fn zero_copy_needs_an_mtu_that_fits_a_page() {
        assert_eq!(nic(1, 1, 3814).bind_mode(Mode::ZeroCopy).unwrap(), libc::XDP_ZEROCOPY);
        assert!(nic(1, 1, 3815).bind_mode(Mode::ZeroCopy).unwrap_err().to_string().contains("over 3814"));
        assert_eq!(nic(1, 1, 3815).bind_mode(Mode::Auto).unwrap(), libc::XDP_COPY);
    }
}
