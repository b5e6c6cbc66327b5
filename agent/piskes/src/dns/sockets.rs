//! A proxy's sockets, and the route by which a name server's answers to other people's addresses reach them.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, UdpSocket};

use rtnetlink::RouteMessageBuilder;
use rtnetlink::packet_route::route::{RouteScope, RouteType};
use rtnetlink::packet_route::rule::{RuleAction, RuleAttribute, RulePortRange};
use socket2::{Domain, SockFilter, Socket, Type};

/// Room for a burst. The kernel cuts it to `net.core.rmem_max`.
const RECEIVE_BUFFER: usize = 4 << 20;
const BACKLOG: i32 = 1024;
const LOOPBACK_INDEX: u32 = 1;
/// Just after the rule of the local table.
const RULE_PRIORITY: u32 = 53;

/// Keeps the network from filling a socket's buffer. Binding to the device would lose answers to local clients.
const FROM_LOOPBACK: [SockFilter; 4] = [
    SockFilter::new((libc::BPF_LD | libc::BPF_ABS) as u16, 0, 0, (libc::SKF_AD_OFF + libc::SKF_AD_IFINDEX) as u32),
    SockFilter::new((libc::BPF_JMP | libc::BPF_JEQ) as u16, 0, 1, LOOPBACK_INDEX),
    SockFilter::new(libc::BPF_RET as u16, 0, 0, u32::MAX),
    SockFilter::new(libc::BPF_RET as u16, 0, 0, 0),
];

pub(super) fn open(family: SocketAddr, kind: Type) -> io::Result<Socket> {
    Socket::new(Domain::for_address(family), kind.nonblocking(), None)
}

fn udp(family: SocketAddr) -> io::Result<Socket> {
    let socket = open(family, Type::DGRAM)?;
    socket.set_recv_buffer_size(RECEIVE_BUFFER)?;
    Ok(socket)
}

/// Lets a socket send from any address.
pub(super) fn make_transparent(socket: &Socket, family: SocketAddr) -> io::Result<()> {
    if family.is_ipv4() { socket.set_ip_transparent_v4(true) } else { socket.set_ip_transparent_v6(true) }
}

pub(super) fn front(listen: SocketAddr, shared: bool) -> io::Result<UdpSocket> {
    let socket = udp(listen)?;
    socket.set_reuse_port(shared)?;
    socket.bind(&listen.into())?;
    Ok(socket.into())
}

pub(super) fn listener(listen: SocketAddr) -> io::Result<TcpListener> {
    let socket = open(listen, Type::STREAM)?;
    socket.set_reuse_address(true)?;
    socket.bind(&listen.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

pub(super) fn to_server(server: SocketAddr) -> io::Result<UdpSocket> {
    let socket = udp(server)?;
    socket.connect(&server.into())?;
    Ok(socket.into())
}

/// One socket stands for every client: it sends from their addresses, and takes what is routed to its port.
pub(super) fn to_name_server(name_server: SocketAddr) -> io::Result<UdpSocket> {
    let socket = udp(name_server)?;
    make_transparent(&socket, name_server)?;
    socket.attach_filter(&FROM_LOOPBACK)?;
    socket.bind(&SocketAddr::new(anywhere(name_server), 0).into())?;
    Ok(socket.into())
}

fn anywhere(family: SocketAddr) -> IpAddr {
    if family.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() }
}

/// Keeps on this machine all that `name_server` sends, by a rule and a route. It may be done again.
pub(super) async fn route_back(name_server: SocketAddr, table: u32) -> io::Result<()> {
    let (connection, netlink, _) = rtnetlink::new_connection()?;
    tokio::spawn(connection);
    let route = RouteMessageBuilder::<IpAddr>::new().destination_prefix(anywhere(name_server), 0);
    let route = route.map_err(io::Error::other)?.kind(RouteType::Local).scope(RouteScope::Host);
    let route = route.output_interface(LOOPBACK_INDEX).table_id(table).build();
    let family = route.header.address_family;
    done(netlink.route().add(route).execute().await)?;

    let mut rule = netlink.rule().add().action(RuleAction::ToTable).table_id(table).priority(RULE_PRIORITY);
    let (message, port) = (rule.message_mut(), name_server.port());
    message.header.family = family;
    message.header.src_len = if name_server.is_ipv4() { 32 } else { 128 };
    message.attributes.push(RuleAttribute::Source(name_server.ip()));
    message.attributes.push(RuleAttribute::SourcePortRange(RulePortRange { start: port, end: port }));
    done(rule.input_interface("lo").execute().await)
}

fn done(result: Result<(), rtnetlink::Error>) -> io::Result<()> {
    match result {
        Err(rtnetlink::Error::NetlinkError(error)) if error.raw_code() == -libc::EEXIST => Ok(()),
        Err(rtnetlink::Error::NetlinkError(error)) => Err(error.to_io()),
        other => other.map_err(io::Error::other),
    }
}
