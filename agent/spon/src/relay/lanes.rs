//! Frames over one connection: a stream for each lane, and each frame after its length in four bytes.

use std::io;

use bytes::Bytes;
use quinn::Connection;
use tokio::io::{AsyncRead, AsyncReadExt, BufReader};

use super::Shared;
use crate::frame::MAX_FRAME;
use crate::{Lane, Refusal, RelayId};

/// What QUIC may hold beyond its congestion window. The rest waits in the node, where it is scheduled.
const LEAD: u64 = 8 << 10;

/// The next frame, or `None` for one over the limit.
pub async fn read_frame(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Option<Bytes>> {
    let len = stream.read_u32().await? as usize;
    if len > MAX_FRAME {
        return Ok(None);
    }
    let mut frame = vec![0; len];
    stream.read_exact(&mut frame).await?;
    Ok(Some(frame.into()))
}

pub fn framed(frame: &[u8]) -> Vec<u8> {
    [&(frame.len() as u32).to_be_bytes(), frame].concat()
}

/// Hands the node all that a neighbour sends, until the connection ends or breaks a rule.
pub async fn read(shared: &Shared, from: RelayId, connection: &Connection) -> io::Result<()> {
    let lane = async || {
        let mut stream = BufReader::new(connection.accept_uni().await?);
        while let Some(frame) = read_frame(&mut stream).await? {
            shared.change(|node, now| node.receive(from, frame, now));
            // Neighbours take turns at the CPU too.
            tokio::task::yield_now().await;
        }
        shared.change(|node, _| node.refuse(Refusal::Oversized));
        Err(io::Error::other("it sent a frame over the limit"))
    };
    tokio::try_join!(lane(), lane(), lane()).map(|((), (), ())| ())
}

/// Sends what the node has for a neighbour, while `is_chosen`.
pub async fn write(
    shared: &Shared,
    to: RelayId,
    connection: &Connection,
    most: u64,
    is_chosen: impl Fn() -> bool,
) -> io::Result<()> {
    let mut streams = Vec::new();
    for lane in [Lane::Control, Lane::Priority, Lane::Reliable] {
        streams.push(connection.open_uni().await?);
        streams[lane as usize].set_priority((lane == Lane::Control).into())?;
    }
    loop {
        let (lane, frame) = shared.until(|node, now| is_chosen().then(|| node.transmit(to, now))?).await;
        let window = connection.stats().path.cwnd;
        connection.set_send_window((window + window / 4 + LEAD).min(most));
        streams[lane as usize].write_chunk(framed(&frame).into()).await?;
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use quinn::Endpoint;

    use super::*;
    use crate::frame::Signed;
    use crate::relay::tls;
    use crate::{Identity, Node, Topology};

    fn identity(number: u8) -> Identity {
        Identity::from_secret(&[number; 32])
    }

    /// Relay 2, whose neighbour is relay 1.
    fn relay() -> Shared {
        let member =
            |n| format!("r{n} = {{ number = {n}, key = '{}', addresses = ['10.0.0.{n}:1'] }}", identity(n).public());
        let link = "links = [{ ends = ['r1', 'r2'], weight = 1 }]";
        let topology = Topology::from_toml(&format!("serial = 1\n{link}\n[relays]\n{}\n{}", member(1), member(2)));
        let topology = Signed::new(topology.unwrap(), &[], &identity(0));
        let mut node = Node::new(identity(2), 1, identity(0).public(), topology).unwrap();
        node.link_up(1);
        Shared { node: node.into(), changed: Default::default(), clock_offset: Default::default() }
    }

    #[tokio::test]
    async fn a_length_past_the_limit_ends_the_link_before_its_frame_comes() {
        let (shared, (client, server)) = (relay(), tls::configs(&identity(1)).unwrap());
        let endpoint = Endpoint::server(server, ([127, 0, 0, 1], 0).into()).unwrap();
        let dialled = endpoint.connect_with(client, endpoint.local_addr().unwrap(), "relay").unwrap();
        let (near, far) = tokio::try_join!(dialled, async { endpoint.accept().await.unwrap().await }).unwrap();

        let mut stream = near.open_uni().await.unwrap();
        stream.write_all(&framed(&vec![0; MAX_FRAME])).await.unwrap();
        stream.write_all(&(MAX_FRAME as u32 + 1).to_be_bytes()).await.unwrap();
        let ended = tokio::time::timeout(Duration::from_secs(20), read(&shared, 1, &far)).await;

        assert_eq!(ended.expect("it waits for the frame").unwrap_err().to_string(), "it sent a frame over the limit");
        let refused = shared.node.borrow().counts().refused.clone();
        assert_eq!((refused[&Refusal::Malformed], refused[&Refusal::Oversized]), (1, 1));
    }
}
