//! Send SCION packets over Hummingbird reservations.
//!
//! A [`Path`] says how to reach another AS, and a [`Reservation`] buys priority through one AS on it. A [`Flow`]
//! turns them into packets, a [`Pacer`] says when the next may go, and a [`Socket`] moves them in batches. The
//! receiver answers over the reversed path with [`Flow::reply_to`]. A sender that outlives its path or reservations
//! gets new ones from a [`source`], and [`spao`] proves who sent a packet. Only the socket, [`perf`] and the SCION
//! daemon's client touch the network or a clock; the rest takes the time as an argument.
//!
//! ```
//! use std::time::{Duration, Instant, SystemTime};
//!
//! use fulmar_endhost::{Flow, Pacer, Path, ReceiveBatch, Reservation, SendBatch, Socket};
//! use fulmar_wire::{Packet, PathType, ScionSocketAddr};
//! # use fulmar_wire::*;
//! # let router = Socket::bind("127.0.0.1:0".parse()?)?;
//! # let folder = tempfile::tempdir()?;
//! # let (path_file, reservation_file) = (folder.path().join("path"), folder.path().join("reservation"));
//! # let (near, far, master) = ("1-ff00:0:110".parse()?, "1-ff00:0:111".parse()?, MasterKey::new([7; 16]));
//! # let start = UnixTime::from(SystemTime::now()).wire_secs();
//! # let segment = Segment::new(start, 1)
//! #     .extend(near, &master.hop_key(), InterfaceId(0), InterfaceId(1))
//! #     .extend(far, &master.hop_key(), InterfaceId(2), InterfaceId(0));
//! # Path::new(ForwardingPath::combine([segment.down()])?, &[near, far], router.local_addr()?, 1400)?.save(&path_file)?;
//! # let (ingress, egress, res_id, bandwidth_code) = (InterfaceId(0), InterfaceId(1), 0.try_into()?, 296.try_into()?);
//! # let terms = ReservationTerms { ingress, egress, res_id, bandwidth_code, start, duration: 600 };
//! # let (bandwidth, key) = (Bandwidth::from_kbps(10_240), master.reservation_secret().reservation_key(&terms));
//! # Reservation { isd_as: near, terms, bandwidth, key }.save(&reservation_file)?;
//!
//! let path = Path::load(&path_file)?;
//! let reservation = Reservation::load(&reservation_file)?;
//!
//! let socket = Socket::bind_towards(path.next_hop())?;
//! let source = ScionSocketAddr::new(path.source(), socket.local_addr()?);
//! let destination = "1-ff00:0:111,10.0.1.1:31000".parse()?;
//! let mut pacer = Pacer::new(reservation.bandwidth, Instant::now());
//! let mut flow = Flow::new(source, destination, &path, &[reservation])?;
//!
//! let mut batch = SendBatch::new();
//! for message in ["one", "two", "three"] {
//!     while !pacer.admit(Instant::now(), flow.packet_len(message.len())) {
//!         std::thread::sleep(pacer.ready_at().saturating_duration_since(Instant::now()));
//!     }
//!     batch.push_with(|buffer| flow.build(SystemTime::now().into(), message.as_bytes(), buffer))?;
//!     socket.send(&mut batch, path.next_hop())?;
//! }
//!
//! // Here a socket on loopback stands where the first router would.
//! let mut inbox = ReceiveBatch::new();
//! router.receive(&mut inbox, Duration::from_secs(10))?;
//! let packet = Packet::parse(inbox.iter().next().expect("a packet").bytes)?;
//! assert_eq!(packet.header.path_type, PathType::Hummingbird);
//! assert_eq!(packet.udp()?.payload, b"one");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod batch;
mod cipher;
mod flow;
mod guarantee;
mod pacer;
mod path;
pub mod perf;
mod reservation;
mod socket;
pub mod source;
pub mod spao;
pub mod traceroute;

pub use batch::{BATCH_SIZE, MAX_PACKET_LEN, ReceiveBatch, Received, SendBatch};
pub use flow::{Flow, FlowError, FlowOptions};
pub use fulmar_wire::AsHop;
pub use guarantee::{Guarantee, GuaranteeError, Guarantees};
pub use pacer::Pacer;
pub use path::{Path, PathError};
pub use reservation::Reservation;
pub use socket::Socket;
