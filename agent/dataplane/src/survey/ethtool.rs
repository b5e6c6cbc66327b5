//! The questions that `ethtool` asks a driver. None of them needs a privilege.

use std::io;
use std::os::fd::AsRawFd;

use fulmar_wire::Bandwidth;
use nix::errno::Errno;
use socket2::{Domain, Socket, Type};

// From linux/ethtool.h.
const GDRVINFO: u32 = 0x03;
const GSTRINGS: u32 = 0x1b;
const GSTATS: u32 = 0x1d;
const GPFLAGS: u32 = 0x27;
const GSSET_INFO: u32 = 0x37;
const GFEATURES: u32 = 0x3a;
const GCHANNELS: u32 = 0x3c;
const GLINKSETTINGS: u32 = 0x4c;
const SS_STATS: u32 = 1;
const SS_PRIV_FLAGS: u32 = 2;
const SS_FEATURES: u32 = 4;
/// The length of every string, in words.
const STRING: usize = 8;
/// The kernel writes as many counters as a driver has by then, and more queues bring more. This is room for those.
const SPARE_ENTRIES: usize = 1 << 15;

/// One device's driver, in the network namespace in which this was opened.
pub struct Ethtool {
    socket: Socket,
    name: [libc::c_char; libc::IFNAMSIZ],
}

/// What `ethtool --driver` shows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Driver {
    /// Its name, such as `ice` or `veth`.
    pub name: String,
    /// The version of the device's firmware. It may be empty.
    pub firmware: String,
}

impl Driver {
    /// Whether it sends a redirected frame by the queue that has the number of the redirecting CPU. It drops the
    /// frames of a CPU without one, and no counter of the device shows that.
    pub fn needs_a_queue_for_each_cpu(&self) -> bool {
        matches!(self.name.as_str(), "mlx5_core" | "i40e")
    }
}

/// An offload.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Feature {
    /// Whether it is in use.
    pub on: bool,
    /// Whether `ethtool --features` can change that.
    pub changeable: bool,
}

/// A device's queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Channels {
    /// How many receive.
    pub receive: u32,
    /// How many send.
    pub send: u32,
    /// How many could receive.
    pub most: u32,
    /// Whether the driver counts them in pairs, which `ethtool` calls combined.
    pub paired: bool,
}

impl Default for Channels {
    fn default() -> Self {
        Self { receive: 1, send: 1, most: 1, paired: true }
    }
}

impl Ethtool {
    /// Prepares to ask about a device. Whether it exists shows in the answers.
    pub fn open(device: &str) -> io::Result<Self> {
        let mut name = [0; libc::IFNAMSIZ];
        name[..libc::IFNAMSIZ - 1].iter_mut().zip(device.bytes()).for_each(|(to, byte)| *to = byte as _);
        Ok(Self { socket: Socket::new(Domain::IPV4, Type::DGRAM, None)?, name })
    }

    /// The driver, if it names itself.
    pub fn driver(&self) -> io::Result<Option<Driver>> {
        // SAFETY: `struct ethtool_drvinfo` has 49 words.
        let answer = unsafe { self.ask(&[GDRVINFO], 49) }?;
        let string = |position: usize, words: &[u32]| text(&words[1 + position * STRING..][..STRING]);
        Ok(answer.map(|words| Driver { name: string(0, &words), firmware: string(2, &words) }))
    }

    /// An offload, by the kernel's name for it, such as `rx-gro`. `None` if this kernel has no such name.
    pub fn feature(&self, name: &str) -> io::Result<Option<Feature>> {
        let Some(bit) = self.strings(SS_FEATURES)?.iter().position(|known| known == name) else { return Ok(None) };
        let blocks = bit / 32 + 1;
        // SAFETY: the kernel writes two words, and then no more blocks of four than were asked for.
        let answer = unsafe { self.ask(&[GFEATURES, blocks as u32], 2 + 4 * blocks) }?;
        Ok(answer.map(|words| {
            let [available, _requested, active, fixed] =
                [4, 3, 2, 1].map(|from_end| words[words.len() - from_end] >> (bit % 32) & 1 == 1);
            Feature { on: active, changeable: available && !fixed }
        }))
    }

    /// Whether the driver has a flag of its own by this name, and has it on.
    pub fn private_flag(&self, name: &str) -> io::Result<bool> {
        let names = self.strings(SS_PRIV_FLAGS)?;
        let Some(bit) = names.iter().take(32).position(|known| known == name) else { return Ok(false) };
        // SAFETY: `struct ethtool_value` has two words.
        Ok(unsafe { self.ask(&[GPFLAGS], 2) }?.is_some_and(|words| words[1] >> bit & 1 == 1))
    }

    /// The queues. A driver that knows no channels has one.
    pub fn channels(&self) -> io::Result<Channels> {
        // SAFETY: `struct ethtool_channels` has nine words.
        Ok(match unsafe { self.ask(&[GCHANNELS], 9) }?.as_deref() {
            Some(&[_, most_receive, _, _, most_combined, receive, send, _, combined]) => Channels {
                receive: (combined + receive).max(1),
                send: (combined + send).max(1),
                most: most_combined.max(most_receive).max(combined + receive).max(1),
                paired: most_combined > 0,
            },
            _ => Channels::default(),
        })
    }

    /// The speed that the link has negotiated, if the driver knows one.
    pub fn speed(&self) -> io::Result<Option<Bandwidth>> {
        /// `struct ethtool_link_settings`, and its three masks of up to 127 words.
        const WORDS: usize = 12 + 3 * 127;
        // The first answer says only how long the masks are, negated, in the last byte of its fourth word.
        // SAFETY: see `WORDS`.
        let Some(first) = unsafe { self.ask(&[GLINKSETTINGS], WORDS) }? else { return Ok(None) };
        let masks = u32::from_ne_bytes([0, 0, 0, first[3].to_ne_bytes()[3].wrapping_neg()]);
        // SAFETY: see `WORDS`.
        let mbps = unsafe { self.ask(&[GLINKSETTINGS, 0, 0, masks], WORDS) }?.map(|words| words[1]);
        Ok(mbps.filter(|mbps| ![0, u32::MAX].contains(mbps)).map(|mbps| Bandwidth::from_mbps(mbps.into())))
    }

    /// The driver's own counters, as `ethtool --statistics` lists them. There are none while their number changes.
    pub fn statistics(&self) -> io::Result<Vec<(String, u64)>> {
        let names = self.strings(SS_STATS)?;
        if names.is_empty() {
            return Ok(Vec::new());
        }
        // SAFETY: the kernel writes two words, and two more for each counter.
        let answer = unsafe { self.ask(&[GSTATS, names.len() as u32], 2 + 2 * (names.len() + SPARE_ENTRIES)) }?;
        let Some(words) = answer.filter(|words| words[1] as usize == names.len()) else { return Ok(Vec::new()) };
        let values = words[2..].chunks_exact(2).map(|pair| bytemuck::pod_read_unaligned(bytemuck::cast_slice(pair)));
        Ok(names.into_iter().zip(values).collect())
    }

    fn strings(&self, set: u32) -> io::Result<Vec<String>> {
        let [low, high]: [u32; 2] = bytemuck::cast(1u64 << set);
        // SAFETY: the kernel writes four words, and one more for the one set that is asked for.
        let count = unsafe { self.ask(&[GSSET_INFO, 0, low, high], 5) }?.map_or(0, |words| words[4]);
        if count == 0 {
            return Ok(Vec::new());
        }
        // SAFETY: the kernel writes three words, and then the strings.
        let answer = unsafe { self.ask(&[GSTRINGS, set, count], 3 + STRING * (count as usize + SPARE_ENTRIES)) }?;
        let strings = |words: Vec<u32>| words[3..].chunks_exact(STRING).take(words[2] as usize).map(text).collect();
        Ok(answer.map(strings).unwrap_or_default())
    }

    /// Sends a request, padded with zeros to `len` words, and returns what the kernel made of those words.
    /// `None` if the driver does not know the request.
    ///
    /// # Safety
    ///
    /// The answer to the request must fit `len` words.
    unsafe fn ask(&self, request: &[u32], len: usize) -> io::Result<Option<Vec<u32>>> {
        let mut words = vec![0; len];
        words[..request.len()].copy_from_slice(request);
        let data = libc::__c_anonymous_ifr_ifru { ifru_data: words.as_mut_ptr().cast() };
        let mut request = libc::ifreq { ifr_name: self.name, ifr_ifru: data };
        // SAFETY: the request names a device, and the caller vouches for the room that it points to.
        match Errno::result(unsafe { libc::ioctl(self.socket.as_raw_fd(), libc::SIOCETHTOOL as _, &raw mut request) }) {
            Ok(_) => Ok(Some(words)),
            Err(Errno::EOPNOTSUPP) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }
}

fn text(words: &[u32]) -> String {
    let bytes: &[u8] = bytemuck::cast_slice(words);
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}
