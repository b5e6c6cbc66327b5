//! Asking a witness for one stamp, as a notifier would.

use std::io;
use std::time::{Duration, Instant, SystemTime};

use fulmar_endhost::{Flow, FlowError, ReceiveBatch, SendBatch, Socket};
use fulmar_wire::drkey::{Epoch, HostKey};
use fulmar_wire::signet::{Message, Notification, Receipt};
use fulmar_wire::spao::Spao;
use fulmar_wire::{ClockOffset, IsdAs, Packet, UnixTime, WireError};

const RETRY: Duration = Duration::from_millis(500);

/// A probe could not be sent.
#[derive(Debug, thiserror::Error)]
pub enum ProbeError {
    /// Its packet could not be built.
    #[error(transparent)]
    Flow(#[from] FlowError),
    /// Nor its option.
    #[error(transparent)]
    Wire(#[from] WireError),
    /// The socket failed.
    #[error("cannot send or receive a probe: {0}")]
    Io(#[from] io::Error),
}

/// A request for a stamp on a notification of no event.
#[derive(Debug)]
pub struct Probe<'a> {
    /// The AS that is to stamp.
    pub witness: IsdAs,
    /// What is sent. Its notification should be [`Probe::NOTIFICATION`].
    pub message: Message<'a>,
    /// The AS-host DRKeys from that AS to this host, of the epochs that the probe may span.
    pub keys: Vec<(Epoch, HostKey)>,
    /// What to add to the wall clock.
    pub clock_offset: ClockOffset,
}

impl Probe<'_> {
    /// An event id of zeros, which recipients ignore.
    pub const NOTIFICATION: &'static [u8] = &[0; 32];

    /// Sends fresh requests along `flow` to `next_hop` until one has a genuine receipt, or `patience` is over.
    pub fn send(
        &self,
        socket: &Socket,
        flow: impl Fn() -> Result<Flow, FlowError>,
        next_hop: std::net::SocketAddr,
        patience: Duration,
    ) -> Result<Option<Receipt>, ProbeError> {
        let (mut outbox, mut inbox, mut requests) = (SendBatch::new(), ReceiveBatch::new(), Vec::new());
        let (start, mut next_try) = (Instant::now(), Duration::ZERO);
        while start.elapsed() < patience {
            let now = UnixTime::from(SystemTime::now()) + self.clock_offset;
            if start.elapsed() >= next_try {
                let Some(key) = self.key(Epoch::at(now)) else { break };
                let request = self.message.request(self.witness, key, now.as_millis());
                let mut flow = flow()?.with_hop_by_hop(&Notification::extension(&[request])?)?;
                outbox.push_with(|buffer| flow.build(now, self.message.notification, buffer))?;
                socket.send(&mut outbox, next_hop)?;
                requests.push(request.tag);
                next_try = start.elapsed() + RETRY;
            }
            socket.receive(&mut inbox, next_try.min(patience).saturating_sub(start.elapsed()))?;
            let mut receipts = inbox.iter().filter_map(|received| self.receipt(received.bytes, now));
            if let Some(receipt) = receipts.find(|receipt| requests.contains(&receipt.request)) {
                return Ok(Some(receipt));
            }
        }
        Ok(None)
    }

    fn key(&self, epoch: Epoch) -> Option<&HostKey> {
        self.keys.iter().find(|(its, _)| *its == epoch).map(|(_, key)| key)
    }

    fn receipt(&self, bytes: &[u8], now: UnixTime) -> Option<Receipt> {
        let packet = Packet::parse(bytes).ok()?;
        let key = self.key(Spao::find(&packet)?.epoch(now)?)?;
        Receipt::parse(packet.udp().ok()?.payload).ok().filter(|_| Receipt::is_authentic(&packet, key))
    }
}
