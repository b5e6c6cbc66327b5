//! SCION and Hummingbird packet formats and key derivation, with no I/O and no clock.
//!
//! ```
//! use fulmar_wire::{ForwardingPath, Header, InterfaceId, MasterKey, Packet, Segment, ScionSocketAddr};
//!
//! let from: ScionSocketAddr = "1-ff00:0:110,10.0.0.1:31000".parse()?;
//! let to: ScionSocketAddr = "1-ff00:0:111,10.0.1.1:31000".parse()?;
//! let (parent, child) = (MasterKey::new(vec![1; 16]).hop_key(), MasterKey::new(vec![2; 16]).hop_key());
//!
//! let segment = Segment::new(1_800_000_000, 0x1234)
//!     .extend(from.isd_as, &parent, InterfaceId::INTERNAL, InterfaceId(1))
//!     .extend(to.isd_as, &child, InterfaceId(2), InterfaceId::INTERNAL);
//! let path = ForwardingPath::combine([segment.down()])?;
//! let bytes = Header::new(from.addr(), to.addr(), path).build_udp(from.port, to.port, b"hello")?;
//!
//! assert_eq!(Packet::parse(&bytes)?.udp()?.payload, b"hello");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod addr;
mod bandwidth;
mod checksum;
pub mod drkey;
mod error;
pub mod glwp;
mod header;
mod ids;
mod keys;
mod packet;
mod path;
mod reader;
mod reservation;
pub mod scmp;
mod segment;
pub mod signet;
pub mod spao;
pub mod stun;
mod time;
pub mod trailer;
pub mod tunnel;

pub use addr::{HostAddr, ScionAddr, ScionSocketAddr, Service};
pub use bandwidth::{Bandwidth, BandwidthCode, BandwidthEncoding};
pub use checksum::Checksum;
pub use error::{ParseError, WireError};
pub use header::{COMMON_HEADER_LEN, Header, MAX_HEADER_LEN, Protocol, UDP_HEADER_LEN};
pub use ids::{AsHop, InterfaceId, IsdAs, LinkType};
pub use keys::{FlyoverCipher, HopKey, MasterKey, ReservationKey, ReservationSecret, SecretRoot};
pub use packet::{Datagram, HeaderView, Packet};
pub use path::{
    Crossing, EpicPath, Flyover, ForwardingPath, HopField, InfoField, Mac, OneHopPath, PacketStamp, Path, PathSegment,
    PathType,
};
pub use reservation::{ResId, ReservationTerms, UNDERLAY_OVERHEAD};
pub use segment::Segment;
pub use time::{ClockOffset, UnixTime};
