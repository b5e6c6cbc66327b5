//! `ListEvents`, and the cursors that it shares with subscriptions.

use prost::bytes::Bytes;
use sui_rpc::proto::sui::rpc::v2::{
    Event, ListEventsRequest, ListEventsResponse, Ordering, QueryEnd, QueryEndReason as Reason, Watermark,
};
use tonic::Status;

use super::filter::Filter;
use super::render;
use super::request::{invalid, mask, page_size};
use crate::Chain;
use crate::store::Position;

pub(super) const DEFAULT_MASK: &str = "event_type";
/// Events that one request looks at.
pub(super) const SCAN: u32 = 2_000;

pub(super) fn watermark(position: Position, covered: Option<u64>) -> Watermark {
    let mut watermark = Watermark::default().with_cursor(position.0.to_be_bytes().to_vec());
    watermark.checkpoint = covered;
    watermark
}

fn cursor(field: &str, bytes: Option<&Bytes>) -> Result<Option<Position>, Status> {
    let decode = |bytes: &Bytes| {
        let position = bytes.as_ref().try_into().ok().map(|bytes| Position(u64::from_be_bytes(bytes)));
        position
            .filter(|position| *position <= Position::MAX)
            .ok_or_else(|| invalid(field, "not a cursor of this ledger"))
    };
    bytes.map(decode).transpose()
}

/// One end of the open interval that a request covers, and what put it there.
type Bound = (Position, Reason);

pub(super) fn list(chain: &Chain, request: ListEventsRequest) -> Result<Vec<ListEventsResponse>, Status> {
    let mask = mask::<Event>(request.read_mask, DEFAULT_MASK)?;
    let filter = Filter::new(request.filter)?;
    let options = request.options.unwrap_or_default();
    let descending = options.ordering() == Ordering::Descending;
    let start = request.start_checkpoint.unwrap_or(0);
    if request.end_checkpoint.is_some_and(|end| end < start) {
        return Err(invalid("end_checkpoint", "it is before start_checkpoint"));
    }

    let tip = Position::start(chain.height() + 1);
    let mut lower: Bound = (Position::start(start), Reason::CheckpointBound);
    if let Some(after) = cursor("options.after", options.after.as_ref())?.filter(|after| *after >= lower.0) {
        lower = (after, Reason::CursorBound);
    }
    let mut upper: Bound = (tip, Reason::LedgerTip);
    if let Some(end) = request.end_checkpoint.map(Position::start).filter(|end| *end <= upper.0) {
        upper = (end, Reason::CheckpointBound);
    }
    if let Some(before) = cursor("options.before", options.before.as_ref())?.filter(|before| *before <= upper.0) {
        upper = (before, Reason::CursorBound);
    }

    // A watermark claims only checkpoints that reach into the interval.
    let covered = |position: Position| match descending {
        false => position.covers_up_to().filter(|&last| Position::end(last) >= lower.0),
        true => Some(position.covers_from()).filter(|&first| Position::start(first) < upper.0),
    };
    let frame = |position, reached| ListEventsResponse::default().with_watermark(watermark(position, covered(reached)));
    let end = |frame: ListEventsResponse, reason| frame.with_end(QueryEnd::default().with_reason(reason));

    let scanned = chain.store.events(lower.0, upper.0, descending, SCAN)?;
    let cut_short = scanned.get(SCAN as usize - 1).map(|last| last.position);
    let mut frames = Vec::new();
    for emitted in scanned.into_iter().filter(|emitted| filter.passes(&emitted.event)) {
        let item = frame(emitted.position, emitted.position).with_event(render::event(emitted, &mask));
        if frames.len() + 1 == page_size(options.limit) as usize {
            frames.push(end(item, Reason::ItemLimit));
            return Ok(frames);
        }
        frames.push(item);
    }
    let last = Position(upper.0.0.saturating_sub(1));
    frames.push(match (cut_short, descending) {
        (Some(position), _) => end(frame(position, position), Reason::ScanLimit),
        (None, true) if lower.0 >= tip => end(frame(lower.0, lower.0), Reason::LedgerTip),
        (None, true) => end(frame(lower.0, lower.0), lower.1),
        (None, false) if upper.1 == Reason::CursorBound => end(frame(upper.0, last), upper.1),
        (None, false) => end(frame(last.max(lower.0), last), upper.1),
    });
    Ok(frames)
}
