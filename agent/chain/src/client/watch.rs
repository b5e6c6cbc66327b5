//! Events as a reason to look at the chain.
//!
//! Roles act on the chain's state and never on events alone, since a node forgets old events and a role may be down
//! for longer than that. So a gap is not replayed: the stream says that there was one.

use std::time::Duration;

use futures_util::stream::{self, BoxStream, StreamExt};
use sui_rpc::field::{FieldMask, FieldMaskUtil};
use sui_rpc::proto::sui::rpc::v2 as proto;
use sui_rpc::proto::sui::rpc::v2::filter::event::emit_module;
use sui_sdk_types::Address;
use tokio::time::sleep;
use tonic::Streaming;

use crate::{Client, Event};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// A reason to look at the chain.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wake {
    /// The subscription stands, for the first time or again. Whatever happened before is only in the chain's state.
    Resumed,
    /// The module emitted an event.
    Event(Event),
}

/// A subscription that renews itself for as long as it is polled.
pub struct Watch(BoxStream<'static, Wake>);

impl Watch {
    /// Waits for the next reason to look. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Wake {
        self.0.next().await.unwrap_or(Wake::Resumed)
    }
}

struct Subscription {
    client: Client,
    request: proto::SubscribeEventsRequest,
    frames: Option<Streaming<proto::SubscribeEventsResponse>>,
    pause: Duration,
}

impl Subscription {
    async fn next(&mut self) -> Wake {
        while let Some(frames) = &mut self.frames {
            match frames.message().await {
                Ok(Some(frame)) => {
                    self.pause = FIRST_PAUSE;
                    if let Some(event) = &frame.event {
                        return Event::read(event).map_or(Wake::Resumed, Wake::Event);
                    }
                }
                Ok(None) | Err(_) => self.frames = None,
            }
        }
        loop {
            sleep(self.pause).await;
            self.pause = (self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
            let request = &self.request;
            let ask = |mut rpc: sui_rpc::Client| async move {
                rpc.subscription_client().subscribe_events(request.clone()).await
            };
            match self.client.call("subscribe to events", ask).await {
                Ok(frames) => {
                    self.frames = Some(frames);
                    return Wake::Resumed;
                }
                Err(error) => tracing::debug!(%error, "no events for now"),
            }
        }
    }
}

impl Client {
    /// Follows the events of transactions' calls to one module.
    pub fn watch(&self, package: Address, module: &str) -> Watch {
        let request = proto::SubscribeEventsRequest::default()
            .with_filter(proto::EventFilter::matching(emit_module(format!("{package}::{module}"))))
            .with_read_mask(FieldMask::from_paths(["event_type", "contents"]));
        let subscription = Subscription { client: self.clone(), request, frames: None, pause: Duration::ZERO };
        Watch(stream::unfold(subscription, |mut it| async { Some((it.next().await, it)) }).boxed())
    }
}
