//! The router's UDP sockets: all of the `socket` engine, and with XDP the way for what only the kernel can carry.

mod batch;

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use fulmar_wire::{PathType, Protocol};
use nix::sys::socket::{setsockopt, sockopt};
use socket2::{Domain, Socket, Type};

use crate::{Link, LinkId, sys};

pub(crate) use batch::{Outgoing, Receiver, send_all};

/// How the sockets are set up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SocketOptions {
    /// Bytes of the kernel's receive buffer.
    pub receive_buffer: usize,
    /// Bytes of the kernel's send buffer.
    pub send_buffer: usize,
    /// Whether XDP carries the bulk. The packets are then marked for the tc filter, and go to the kernel one by one
    /// and not in runs for it to segment.
    pub beside_xdp: bool,
}

/// An address could not be bound.
#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}: {cause}{}", match cause.kind() {
    io::ErrorKind::AddrInUse => "; stop the router or program that uses it, which `ss -ulpn` names",
    _ => "",
})]
pub struct BindError {
    address: SocketAddr,
    cause: io::Error,
}

/// The sockets on one local address.
pub(crate) struct Port {
    pub address: SocketAddr,
    pub data: Socket,
    /// BFD has buffers of its own both ways, which data cannot fill.
    pub bfd: Socket,
    /// Only sends. Packets that wait for a neighbour who never answers can fill the buffer of `data`.
    pub priority: Socket,
    /// Cleared once the kernel has refused to segment.
    pub segment: AtomicBool,
}

/// A router's sockets, by local address.
#[derive(Clone, Default)]
pub struct Sockets(pub(crate) BTreeMap<SocketAddr, Arc<Port>>);

impl Sockets {
    /// Sockets for exactly these links. Those that `self` has are shared with it, so no packet is lost.
    pub fn rebind(&self, links: &[Link], options: SocketOptions) -> Result<Self, BindError> {
        let mut ports = BTreeMap::new();
        for &Link { id, local: address, .. } in links {
            let mark = if let LinkId::External(_) = id { sys::MARK_EXTERNAL } else { sys::MARK_INTERNAL };
            let port = match self.0.get(&address).or(ports.get(&address)) {
                Some(port) => Arc::clone(port),
                None => Arc::new(Port::bind(address, mark, options).map_err(|cause| BindError { address, cause })?),
            };
            ports.insert(address, port);
        }
        Ok(Self(ports))
    }
}

impl Port {
    fn bind(address: SocketAddr, mark: u32, options: SocketOptions) -> io::Result<Self> {
        let open = || {
            let socket = Socket::new(Domain::for_address(address), Type::DGRAM.nonblocking(), None)?;
            if address.is_ipv6() {
                // A new address cannot be bound until duplicate detection is over.
                socket.set_freebind_v6(true)?;
            }
            if options.beside_xdp {
                socket.set_mark(mark)?;
            }
            io::Result::Ok(socket)
        };
        // The first binds alone, so that an address in use is an error. Only then is it shared with the others.
        let (data, bfd, priority) = (open()?, open()?, open()?);
        data.bind(&address.into())?;
        data.set_reuse_port(true)?;
        for socket in [&bfd, &priority] {
            socket.set_reuse_port(true)?;
            socket.bind(&address.into())?;
        }
        steer_bfd(&data)?;

        // Without CAP_NET_ADMIN the system's limits apply.
        setsockopt(&data, sockopt::RcvBufForce, &options.receive_buffer)
            .or_else(|_| data.set_recv_buffer_size(options.receive_buffer))?;
        for socket in [&data, &priority] {
            setsockopt(socket, sockopt::SndBufForce, &options.send_buffer)
                .or_else(|_| socket.set_send_buffer_size(options.send_buffer))?;
        }
        Ok(Self { address, data, bfd, priority, segment: (!options.beside_xdp).into() })
    }
}

/// Has the kernel give the group's second socket BFD on the path types that no distant host can send here.
fn steer_bfd(member: &Socket) -> io::Result<()> {
    const NEXT_HEADER_AT: u32 = 4;
    const PATH_TYPE_AT: u32 = 8;
    let step = |code: u32, k, jt, jf| libc::sock_filter { code: code as u16, jt, jf, k };
    let load = |at| step(libc::BPF_LD | libc::BPF_B | libc::BPF_ABS, at, 0, 0);
    let skip =
        |value: u8, if_equal, if_not| step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, value.into(), if_equal, if_not);
    let choose = |socket| step(libc::BPF_RET | libc::BPF_K, socket, 0, 0);
    let mut steps = [
        load(NEXT_HEADER_AT),
        skip(Protocol::BFD.0, 0, 4),
        load(PATH_TYPE_AT),
        skip(PathType::Empty as u8, 1, 0),
        skip(PathType::OneHop as u8, 0, 1),
        choose(1),
        choose(0),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    Ok(setsockopt(member, sockopt::AttachReusePortCbpf, &program)?)
}
