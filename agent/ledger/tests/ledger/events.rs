//! Events, through the client's own paging and gap repair, which check every watermark.

use std::time::Duration;

use futures_util::{Stream, StreamExt, TryStreamExt};
use sui_rpc::client::{Delivery, EventStreamFrame, EventStreamRequest, EventStreamStart};
use sui_rpc::proto::sui::rpc::v2::*;
use tonic::Status;

use crate::rig::*;

fn number(event: &Event) -> u64 {
    event.contents().deserialize().unwrap()
}

fn filter(literal: EventLiteral) -> EventFilter {
    EventFilter::default().with_terms(vec![EventTerm::default().with_literals(vec![literal])])
}

fn sent_by(user: &User) -> EventLiteral {
    EventLiteral::default().with_sender(SenderFilter::default().with_address(user.address))
}

async fn ring(rig: &Rig, user: &User, from: u64, to: u64) {
    rig.succeeds(user, |p| p.call_with("ring", &[from, to])).await;
}

async fn next(stream: &mut (impl Stream<Item = Result<EventStreamFrame, Status>> + Unpin), count: usize) -> Vec<u64> {
    let numbers = stream.filter_map(async |frame| frame.unwrap().event.as_ref().map(number)).take(count).collect();
    tokio::time::timeout(Duration::from_secs(30), numbers).await.unwrap()
}

#[tokio::test]
async fn events_are_listed_by_filter_range_and_order() {
    let rig = Rig::new();
    let (alice, bob) = (rig.user(1), rig.user(2));
    ring(&rig, &alice, 0, 3).await;
    ring(&rig, &bob, 3, 5).await;
    let middle = rig.ledger.chain().height();
    ring(&rig, &alice, 5, 7).await;

    let pages = QueryOptions::default().with_limit(2);
    let all = ListEventsRequest::default().with_read_mask(mask("*")).with_options(pages.clone());
    let called = |path| filter(EventLiteral::default().with_emit_module(EmitModuleFilter::default().with_module(path)));
    let typed =
        |path| filter(EventLiteral::default().with_event_type(EventTypeFilter::default().with_event_type(path)));
    let mut not_bob = sent_by(&bob);
    not_bob.negated = true;
    let list =
        |request| rig.client.list_events(request).try_filter_map(async |frame| Ok(frame.event.as_ref().map(number)));
    for (request, mut expected) in [
        (all.clone(), (0..7).collect::<Vec<_>>()),
        (all.clone().with_filter(called("0x70::toy")), (0..7).collect()),
        (all.clone().with_filter(called("0x70::other")), vec![]),
        (all.clone().with_filter(typed("0x70::toy::Rang")), (0..7).collect()),
        (all.clone().with_filter(typed("0x71")), vec![]),
        (all.clone().with_filter(filter(sent_by(&bob))), vec![3, 4]),
        (all.clone().with_filter(filter(not_bob)), vec![0, 1, 2, 5, 6]),
        (all.clone().with_start_checkpoint(middle), vec![3, 4, 5, 6]),
        (all.clone().with_start_checkpoint(middle).with_end_checkpoint(middle + 1), vec![3, 4]),
        (all.clone().with_start_checkpoint(u64::MAX), vec![]),
    ] {
        assert_eq!(list(request.clone()).try_collect::<Vec<_>>().await.unwrap(), expected, "{request:?}");
        expected.reverse();
        let request = request.with_options(pages.clone().with_ordering(Ordering::Descending));
        assert_eq!(list(request.clone()).try_collect::<Vec<_>>().await.unwrap(), expected, "{request:?}");
    }
    refused(list(all.clone().with_filter(EventFilter::default())).try_collect::<Vec<_>>().await, "needs a term");

    // More events than one request scans lie before the one that is wanted.
    ring(&rig, &alice, 0, 1024).await;
    ring(&rig, &alice, 0, 1024).await;
    ring(&rig, &bob, 9, 10).await;
    let sparse = all.with_filter(filter(sent_by(&bob)));
    assert_eq!(list(sparse).try_collect::<Vec<_>>().await.unwrap(), [3, 4, 9]);
}

#[tokio::test]
async fn a_stream_gives_each_event_once_across_a_restart() {
    for delivery in [Delivery::Subscribe, Delivery::Poll] {
        let folder = tempfile::tempdir().unwrap();
        let stored = || fulmar_ledger::Options { store: Some(folder.path().join("ledger.db")), ..options() };
        let rig = Rig::with(stored());
        let (alice, bob, listen) = (rig.user(1), rig.user(2), rig.ledger.address());
        ring(&rig, &alice, 0, 2).await;
        let request = EventStreamRequest::new().with_read_mask(mask("*")).with_filter(filter(sent_by(&alice)));
        let request = request.with_start(EventStreamStart::Checkpoint(0)).with_delivery(delivery);
        let mut stream = Box::pin(rig.client.stream_events(request));
        assert_eq!(next(&mut stream, 2).await, [0, 1]);
        let live = async {
            ring(&rig, &bob, 50, 52).await;
            ring(&rig, &alice, 2, 4).await;
        };
        assert_eq!(tokio::join!(next(&mut stream, 2), live).0, [2, 3]);

        drop(rig);
        let rig = Rig::with(fulmar_ledger::Options { listen, ..stored() });
        ring(&rig, &alice, 4, 6).await;
        assert_eq!(next(&mut stream, 2).await, [4, 5]);
        assert_eq!(tokio::join!(next(&mut stream, 1), ring(&rig, &alice, 6, 7)).0, [6]);
    }
}
