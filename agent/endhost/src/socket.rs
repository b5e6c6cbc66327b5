//! The underlay socket. It needs `unsafe` because the standard library has no `sendmmsg` or `recvmmsg`.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::ops::RangeInclusive;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::Duration;
use std::{array, mem, ptr};

use fulmar_wire::UnixTime;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::socket::{SockaddrLike, SockaddrStorage, setsockopt, sockopt};

use crate::batch::Arrival;
use crate::{BATCH_SIZE, MAX_PACKET_LEN, ReceiveBatch, SendBatch};

/// Enough for a receiver to be off the CPU for a tenth of a second at 1 Gbit/s.
const RECEIVE_BUFFER: usize = 16 << 20;
/// How long a send may wait for the host's own queue before it fails.
const SEND_TIMEOUT: Duration = Duration::from_secs(5);
/// Routers deliver straight to a port only within the AS's `dispatched_ports`, which by convention are 31000-32767
/// and so exclude the kernel's ephemeral ports. The lower part is left to servers.
const CLIENT_PORTS: RangeInclusive<u16> = 31744..=32767;

/// The one control message that the socket asks for, laid out as the kernel writes it.
#[repr(C)]
struct Timestamp {
    header: libc::cmsghdr,
    time: libc::timespec,
}

/// A UDP socket that carries SCION packets to and from the AS's routers, many in each system call.
#[derive(Debug)]
pub struct Socket(UdpSocket);

impl Socket {
    /// Listens on `address`.
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        let socket = UdpSocket::bind(address)?;
        socket.set_write_timeout(Some(SEND_TIMEOUT))?;
        setsockopt(&socket, sockopt::ReceiveTimestampns, &true)?;
        // Without CAP_NET_ADMIN the most to be had is net.core.rmem_max.
        setsockopt(&socket, sockopt::RcvBufForce, &RECEIVE_BUFFER)
            .or_else(|_| setsockopt(&socket, sockopt::RcvBuf, &RECEIVE_BUFFER))?;
        Ok(Self(socket))
    }

    /// Listens on the address from which this host reaches `next_hop`, at a free port that routers deliver to.
    pub fn bind_towards(next_hop: SocketAddr) -> io::Result<Self> {
        let any = if next_hop.is_ipv4() { IpAddr::from(Ipv4Addr::UNSPECIFIED) } else { Ipv6Addr::UNSPECIFIED.into() };
        // Connecting a UDP socket only looks up the route.
        let probe = UdpSocket::bind((any, 0))?;
        probe.connect(next_hop)?;
        let mut address = probe.local_addr()?;
        for port in CLIENT_PORTS.rev() {
            address.set_port(port);
            match Self::bind(address) {
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
                outcome => return outcome,
            }
        }
        Err(io::ErrorKind::AddrInUse.into())
    }

    /// The address that it listens on.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }

    /// Sends the batch's packets to `next_hop` and returns their number. The batch is left empty, also on failure.
    pub fn send(&self, batch: &mut SendBatch, next_hop: SocketAddr) -> io::Result<usize> {
        let address = SockaddrStorage::from(next_hop);
        let mut packets = batch.drain();
        let count = packets.len();
        let mut vectors: [_; BATCH_SIZE] = array::from_fn(|_| {
            let packet = packets.next().unwrap_or_default();
            libc::iovec { iov_base: packet.as_ptr().cast_mut().cast(), iov_len: packet.len() }
        });
        let mut messages = vectors.each_mut().map(|vector| message(vector, address.as_ptr().cast_mut(), address.len()));

        let mut unsent = &mut messages[..count];
        while !unsent.is_empty() {
            // SAFETY: each message points at `address` and, through `vectors`, at one packet of the batch. All of
            // them outlive the call, and the kernel only reads them.
            let sent = unsafe { libc::sendmmsg(self.0.as_raw_fd(), unsent.as_mut_ptr(), unsent.len() as _, 0) };
            match Errno::result(sent) {
                Ok(sent) => unsent = &mut unsent[sent as usize..],
                Err(Errno::EINTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(count)
    }

    /// Waits up to `timeout` for a packet, fills the batch with those that have arrived, and returns their number.
    ///
    /// A signal ends the wait early. Packets longer than [`MAX_PACKET_LEN`] are dropped.
    pub fn receive(&self, batch: &mut ReceiveBatch, timeout: Duration) -> io::Result<usize> {
        batch.arrivals.clear();
        let readable = &mut [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)];
        match ppoll(readable, Some(timeout.into()), None).and_then(|_| self.receive_waiting(batch)) {
            Ok(()) | Err(Errno::EAGAIN | Errno::EINTR) => Ok(batch.arrivals.len()),
            Err(error) => Err(error.into()),
        }
    }

    fn receive_waiting(&self, batch: &mut ReceiveBatch) -> nix::Result<()> {
        // SAFETY: both are C structs of integers, for which all zeros is a value.
        let (mut senders, mut stamps): ([libc::sockaddr_in6; BATCH_SIZE], [Timestamp; BATCH_SIZE]) =
            unsafe { mem::zeroed() };
        let mut buffers = batch.buffers.chunks_exact_mut(MAX_PACKET_LEN);
        let mut vectors: [_; BATCH_SIZE] = array::from_fn(|_| {
            let buffer = buffers.next().unwrap_or_default();
            libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() }
        });
        let mut messages: [_; BATCH_SIZE] = array::from_fn(|i| {
            let mut message = message(&raw mut vectors[i], (&raw mut senders[i]).cast(), size_of_val(&senders[i]) as _);
            message.msg_hdr.msg_control = (&raw mut stamps[i]).cast();
            message.msg_hdr.msg_controllen = size_of::<Timestamp>() as _;
            message
        });

        let (socket, flags) = (self.0.as_raw_fd(), libc::MSG_DONTWAIT as _);
        // SAFETY: each message points at its own buffer, sender and stamp, with their true sizes. All of them outlive
        // the call.
        let count = unsafe { libc::recvmmsg(socket, messages.as_mut_ptr(), BATCH_SIZE as _, flags, ptr::null_mut()) };

        for (buffer, message) in messages.iter().enumerate().take(Errno::result(count)? as usize) {
            let header = &message.msg_hdr;
            // SAFETY: the kernel wrote an IPv4 or IPv6 socket address of this length, and either fits the space.
            let from = unsafe { SockaddrStorage::from_raw(header.msg_name.cast(), Some(header.msg_namelen)) };
            if let Some(from) = from.as_ref().and_then(socket_addr).filter(|_| header.msg_flags & libc::MSG_TRUNC == 0)
            {
                let Timestamp { time, .. } = stamps[buffer];
                let at = UnixTime::from_secs(time.tv_sec as u64) + Duration::from_nanos(time.tv_nsec as u64);
                batch.arrivals.push(Arrival { buffer, len: message.msg_len as usize, from, at });
            }
        }
        Ok(())
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn message(vector: *mut libc::iovec, address: *mut libc::sockaddr, address_len: libc::socklen_t) -> libc::mmsghdr {
    // SAFETY: it is a C struct of integers and pointers, for which all zeros is a value.
    let mut message: libc::mmsghdr = unsafe { mem::zeroed() };
    message.msg_hdr.msg_name = address.cast();
    message.msg_hdr.msg_namelen = address_len;
    message.msg_hdr.msg_iov = vector;
    message.msg_hdr.msg_iovlen = 1;
    message
}

fn socket_addr(address: &SockaddrStorage) -> Option<SocketAddr> {
    address.as_sockaddr_in().map(|&v4| v4.into()).or_else(|| address.as_sockaddr_in6().map(|&v6| v6.into()))
}
