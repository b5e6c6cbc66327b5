//! What a driver says of its XDP, over the generic netlink family `netdev` of Linux 6.3 and later.

use std::io;

use rtnetlink::packet_core::{NLM_F_REQUEST, NLMSG_ERROR, NetlinkBuffer, NlasIterator, parse_i32};
use rtnetlink::sys::Socket;
use rtnetlink::sys::protocols::NETLINK_GENERIC;

// From linux/netdev.h.
const DEV_GET: u8 = 1;
const DEV_IFINDEX: u16 = 1;
const DEV_XDP_FEATURES: u16 = 3;
/// A netlink header, and the generic one.
const HEADERS: usize = 16 + 4;

/// A driver's abilities, as the device is set up now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct XdpFeatures {
    /// It runs a program.
    pub native: bool,
    /// That program can redirect a frame.
    pub redirects: bool,
    /// It sends frames that are redirected to it. Many drivers say so only while they run a program.
    pub takes_redirects: bool,
    /// AF_XDP can do without a copy.
    pub zero_copy: bool,
    /// It runs the program on frames of several pages.
    pub receives_pages: bool,
    /// It sends such frames when they are redirected to it.
    pub sends_pages: bool,
}

impl XdpFeatures {
    /// Those of the device with this index. `None` if the kernel is too old to tell.
    pub(super) fn of(device: u32) -> io::Result<Option<Self>> {
        let socket = Socket::new(NETLINK_GENERIC)?;
        let name = (libc::CTRL_ATTR_FAMILY_NAME as u16, &b"netdev\0"[..]);
        let (control, get) = (libc::GENL_ID_CTRL as u16, libc::CTRL_CMD_GETFAMILY as u8);
        let family = match ask(&socket, control, get, name, libc::CTRL_ATTR_FAMILY_ID as u16) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            family => u16::from_ne_bytes(family?),
        };
        let bits = ask(&socket, family, DEV_GET, (DEV_IFINDEX, &device.to_ne_bytes()), DEV_XDP_FEATURES)?;
        let [native, redirects, takes_redirects, zero_copy, _offload, receives_pages, sends_pages] =
            std::array::from_fn(|bit| u64::from_ne_bytes(bits) >> bit & 1 == 1);
        Ok(Some(Self { native, redirects, takes_redirects, zero_copy, receives_pages, sends_pages }))
    }
}

/// Sends a command with one attribute, and returns the `wanted` attribute of the answer.
fn ask<const N: usize>(
    socket: &Socket,
    family: u16,
    command: u8,
    (kind, value): (u16, &[u8]),
    wanted: u16,
) -> io::Result<[u8; N]> {
    let mut request = vec![0; HEADERS - 4];
    request.extend([command, 1, 0, 0]);
    request.extend([4 + value.len() as u16, kind].into_iter().flat_map(u16::to_ne_bytes).chain(value.iter().copied()));
    let len = request.len().next_multiple_of(4);
    request.resize(len, 0);
    let mut header = NetlinkBuffer::new(&mut request);
    header.set_length(len as u32);
    header.set_message_type(family);
    header.set_flags(NLM_F_REQUEST);
    socket.send(&request, 0)?;

    let (bytes, _) = socket.recv_from_full()?;
    let answer = NetlinkBuffer::new_checked(&bytes).map_err(io::Error::other)?;
    let (first, attributes) = answer.payload().split_at_checked(4).ok_or(io::ErrorKind::UnexpectedEof)?;
    if answer.message_type() == NLMSG_ERROR {
        return Err(io::Error::from_raw_os_error(parse_i32(first).map_err(io::Error::other)?.wrapping_neg()));
    }
    let found = NlasIterator::new(attributes).map_while(Result::ok).find(|attribute| attribute.kind() == wanted);
    found.and_then(|attribute| attribute.value().try_into().ok()).ok_or(io::ErrorKind::InvalidData.into())
}
