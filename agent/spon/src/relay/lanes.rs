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
