//! The maps by which the XDP program's first stage finds the sockets.

use aya::Ebpf;
use aya::maps::{HashMap, MapData, MapError, XskMap};
use socket2::Socket;

use crate::xdp::{XdpError, take_map};

/// `struct socket_place` of steer.h: a socket's index, and the longest frame that it takes.
type Place = [u32; 2];

pub struct Steering {
    sockets: XskMap<MapData>,
    places: HashMap<MapData, u64, Place>,
    in_use: Vec<u64>,
}

impl Steering {
    pub fn take(ebpf: &mut Ebpf) -> Result<Self, XdpError> {
        Ok(Self { sockets: take_map(ebpf, "sockets")?, places: take_map(ebpf, "socket_places")?, in_use: Vec::new() })
    }

    /// Sends the frames of a queue to a socket, if they are no longer than `max_len`.
    pub fn add(&mut self, device: u32, queue: u32, socket: &Socket, max_len: u32) -> Result<(), XdpError> {
        let (index, key) = (self.in_use.len() as u32, u64::from(device) << 32 | u64::from(queue));
        let mut add = || -> Result<(), MapError> {
            self.sockets.set(index, std::os::fd::AsRawFd::as_raw_fd(socket), 0)?;
            self.places.insert(key, [index, max_len], 0)
        };
        add().map_err(XdpError::kernel("steer a queue to its socket; the limit is 1024 queues"))?;
        self.in_use.push(key);
        Ok(())
    }

    /// Leaves every frame to the pipeline in the kernel. A socket leaves its own map as it closes.
    pub fn clear(&mut self) -> Result<(), XdpError> {
        while let Some(key) = self.in_use.last() {
            self.places.remove(key).map_err(XdpError::kernel("stop steering a queue"))?;
            self.in_use.pop();
        }
        Ok(())
    }
}
