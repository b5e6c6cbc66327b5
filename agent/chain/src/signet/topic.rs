//! Module `topic`: what notifications are about. Times are Unix ms.

use serde::{Deserialize, Serialize};

use crate::{Address, Id, Table, Uid};

/// The right to publish.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topic {
    /// The object's id.
    pub id: Uid,
    /// Its events, numbered from 0. Their times never decrease.
    pub events: Table<u64, Id>,
}

/// Something that happened, as a frozen object.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    /// The object's id.
    pub id: Uid,
    /// Its topic.
    pub topic: Address,
    /// When it was published.
    pub ts: u64,
    /// What it says.
    pub data: Vec<u8>,
}

impl Event {
    /// The most bytes of data.
    pub const MAX_DATA: usize = 480;

    /// The UDP payload that tells of it.
    pub fn notification(&self) -> Vec<u8> {
        [self.id.as_bytes(), &self.data].concat()
    }
}

/// Event: there is a new topic.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TopicCreated {
    /// Its id.
    pub topic: Address,
    /// Its owner.
    pub publisher: Address,
}

/// Event: there is a new [`Event`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Published {
    /// Its id.
    pub event: Address,
    /// Its topic.
    pub topic: Address,
    /// When.
    pub ts: u64,
    /// What it says.
    pub data: Vec<u8>,
}

impl From<Published> for Event {
    fn from(Published { event, topic, ts, data }: Published) -> Self {
        Self { id: event, topic, ts, data }
    }
}
