//! What waits for one client.

use std::collections::VecDeque;

use bytes::Bytes;

use crate::frame::{Message, Signed};

const BUDGET: usize = 512 << 10;

/// What a client is handed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// What the other end has sent.
    Payloads(Vec<Bytes>),
    /// The other relay has restarted, and the Reliable messages that it had not acknowledged may be lost.
    Reset,
}

/// Priority messages. Reliable ones wait in their flow, and so hold up their source.
#[derive(Default)]
pub struct Inbox {
    messages: VecDeque<Signed<Message>>,
    cost: usize,
    pub is_reset: bool,
}

impl Inbox {
    /// Gives how many of the oldest were dropped for it.
    pub fn push(&mut self, message: Signed<Message>) -> usize {
        self.cost += message.cost();
        self.messages.push_back(message);
        std::iter::from_fn(|| (self.cost > BUDGET).then(|| self.pop())).count()
    }

    pub fn pop(&mut self) -> Option<Signed<Message>> {
        self.messages.pop_front().inspect(|message| self.cost -= message.cost())
    }
}
