//! How many receipts a witness returns in a second, for `scripts/bench-signet`.
//!
//! `receipts PATH_FILE TO WITNESS DRKEY BYTES` sends genuine requests for three seconds, with a bounded number under
//! way. A receipt counts if it is authentic and the first for its request. It prints one JSON object.

use std::collections::HashSet;
use std::convert::Infallible;
use std::error::Error;
use std::time::{Duration, Instant, SystemTime};

use fulmar_endhost::{Path, ReceiveBatch, SendBatch, Socket};
use fulmar_wire::drkey::HostKey;
use fulmar_wire::signet::{Message, Notification, Receipt};
use fulmar_wire::{Header, Packet, ScionSocketAddr, UnixTime};
use hex::FromHex;
use serde_json::json;

const TIME: Duration = Duration::from_secs(3);
const UNDER_WAY: usize = 512;
/// After this much silence, what is under way is lost.
const SILENCE: Duration = Duration::from_millis(200);

fn main() -> Result<(), Box<dyn Error>> {
    let [_, path, to, witness, key, bytes] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: receipts PATH_FILE TO WITNESS DRKEY BYTES".into());
    };
    let (path, to, witness) = (Path::load(path.as_ref())?, to.parse::<ScionSocketAddr>()?, witness.parse()?);
    let (key, mut notification) = (HostKey::from_bytes(FromHex::from_hex(key)?), vec![0; bytes.parse()?]);
    let socket = Socket::bind_towards(path.next_hop())?;
    let from = ScionSocketAddr::new(path.source(), socket.local_addr()?);
    let header = Header::new(from.addr(), to.addr(), path.forwarding().clone());

    let (mut outbox, mut inbox, mut under_way) = (SendBatch::new(), ReceiveBatch::new(), HashSet::new());
    let (start, mut last, mut sent, mut returned) = (Instant::now(), TIME, 0u64, 0u64);
    while start.elapsed() < TIME || !under_way.is_empty() {
        let (now, is_sending) = (UnixTime::from(SystemTime::now()).as_millis(), start.elapsed() < TIME);
        while is_sending && under_way.len() < UNDER_WAY && !outbox.is_full() {
            sent += 1;
            *notification.first_chunk_mut().ok_or("BYTES is too small")? = sent.to_be_bytes();
            let message = Message::new(from, to, &notification);
            let request = message.request(witness, &key, now);
            let packet = Notification { slots: vec![request], message }.build(&header)?;
            under_way.insert(request.tag);
            outbox.push_with(|buffer| {
                buffer[..packet.len()].copy_from_slice(&packet);
                Ok::<_, Infallible>(packet.len())
            })?;
        }
        socket.send(&mut outbox, path.next_hop())?;

        let patience = if is_sending && under_way.len() < UNDER_WAY { Duration::ZERO } else { SILENCE };
        if socket.receive(&mut inbox, patience)? == 0 && patience == SILENCE {
            under_way.clear();
        }
        for packet in inbox.iter().filter_map(|received| Packet::parse(received.bytes).ok()) {
            let Ok(receipt) = packet.udp().and_then(|datagram| Receipt::parse(datagram.payload)) else { continue };
            if Receipt::is_authentic(&packet, &key) && under_way.remove(&receipt.request) {
                (returned, last) = (returned + 1, last.max(start.elapsed()));
            }
        }
    }
    let (rate, share) = (returned as f64 / last.as_secs_f64(), returned as f64 / sent as f64);
    println!("{}", json!({"receipts_per_second": rate.round(), "answered": share}));
    Ok(())
}
