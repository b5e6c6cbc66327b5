//! The adapter as a BTP server, to which its connector connects.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::error::Error;
use std::io;
use std::rc::{Rc, Weak};

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;

use super::{Adapter, BUDGET, Backlog, MAX_READ, PATIENCE, Packet, Ticket, Token};

/// More than the peering lets wait.
const MAX_ASKED: usize = 1 << 14;

#[derive(Default)]
pub struct Connector {
    /// They outlast a connection, since the connector still waits for its answers on the next.
    frames: RefCell<Backlog<()>>,
    changed: Notify,
    /// Stands for its latest connection, while that lasts.
    connection: RefCell<Weak<()>>,
    /// By how far their ids are from the first, so that the oldest is the least.
    asked: RefCell<BTreeMap<u32, Token>>,
    count: Cell<u32>,
    first_id: u32,
}

impl Connector {
    /// Its request ids begin at random, since a connector also answers what the adapter asked before a restart.
    pub fn new() -> io::Result<Self> {
        let first_id = getrandom::u32().map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self { first_id, ..Self::default() })
    }

    pub fn send(&self, id: u32, packet: &Packet) {
        self.frames.borrow_mut().push((), packet.to_btp(id).into());
        self.changed.notify_waiters();
    }

    /// Says whether the request is on its way.
    pub fn ask(&self, token: Token, packet: &Packet) -> bool {
        if self.connection.borrow().strong_count() == 0 || self.frames.borrow().cost > BUDGET {
            return false;
        }
        let (number, mut asked) = (self.count.replace(self.count.get().wrapping_add(1)), self.asked.borrow_mut());
        if asked.len() >= MAX_ASKED {
            asked.pop_first();
        }
        asked.insert(number, token);
        self.send(self.first_id.wrapping_add(number), packet);
        true
    }

    /// The request that a reply with this id answers.
    fn answered(&self, id: u32) -> Option<Token> {
        self.asked.borrow_mut().remove(&id.wrapping_sub(self.first_id))
    }

    /// The next frame, until a later connection takes over.
    async fn next(&self, connection: &Rc<()>) -> Option<Bytes> {
        while Rc::weak_count(connection) > 0 {
            if let Some(frame) = self.frames.borrow_mut().pop_if(|_| true) {
                return Some(frame);
            }
            self.changed.notified().await;
        }
        None
    }
}

/// The library answers pings.
async fn next_frame(socket: &mut WebSocketStream<TcpStream>) -> Result<Bytes, Box<dyn Error>> {
    loop {
        if let Message::Binary(frame) = socket.next().await.ok_or("it has closed the connection")?? {
            return Ok(frame);
        }
    }
}

pub async fn serve(adapter: &Adapter, stream: TcpStream, is_known: &Cell<bool>) -> Result<(), Box<dyn Error>> {
    let limit = Some(MAX_READ);
    let config = WebSocketConfig::default().read_buffer_size(8 << 10).max_message_size(limit).max_frame_size(limit);
    let mut socket = timeout(PATIENCE, tokio_tungstenite::accept_async_with_config(stream, Some(config))).await??;
    let first = timeout(PATIENCE, next_frame(&mut socket)).await??;
    let (id, auth) = Packet::from_btp(&first).ok_or("its first frame is not BTP")?;
    if !auth.protocol("auth_token").is_some_and(|token| adapter.is_token(token)) {
        socket.send(Packet::error(b"F00", "NotAcceptedError", adapter.shared.now()).to_btp(id).into()).await?;
        return Err("its token is wrong".into());
    }
    socket.send(Packet::empty_reply().to_btp(id).into()).await?;

    is_known.set(true);
    let connection = Rc::new(());
    adapter.btp.connection.replace(Rc::downgrade(&connection));
    adapter.btp.changed.notify_waiters();
    loop {
        let frame = tokio::select! {
            frame = adapter.btp.next(&connection) => {
                socket.send(Message::Binary(frame.ok_or("another has connected")?)).await?;
                continue;
            }
            frame = next_frame(&mut socket) => frame?,
        };
        let (id, packet) = Packet::from_btp(&frame).ok_or("it sent a frame that is not BTP")?;
        if !packet.is_reply() {
            adapter.change(|peering, now| peering.request(Ticket::Btp(id), &packet, now));
        } else if let Some(token) = adapter.btp.answered(id) {
            adapter.change(|peering, now| peering.reply(token, &packet, now));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_to_a_request_from_before_a_restart_answers_nothing() {
        let (connection, token) = (Rc::new(()), ((1, 1), 0));
        let [(_, old_id), (new, new_id)] = [(); 2].map(|()| {
            let connector = Connector::new().unwrap();
            connector.connection.replace(Rc::downgrade(&connection));
            assert!(connector.ask(token, &Packet::request(&[])));
            let frame = connector.frames.borrow_mut().pop_if(|_| true).unwrap();
            (connector, Packet::from_btp(&frame).unwrap().0)
        });
        assert_eq!([old_id, new_id].map(|id| new.answered(id)), [None, Some(token)]);
    }
}
