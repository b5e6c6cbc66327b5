//! Netlink requests: whole dumps, and those from code that cannot wait for a future.

use std::io;

use futures_util::{Stream, StreamExt};
use rtnetlink::Handle;
use rtnetlink::packet_core::{NLM_F_DUMP, NLM_F_DUMP_INTR, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
use rtnetlink::packet_route::RouteNetlinkMessage as Message;

/// After this many, the last answer has to do. The change that spoilt it is also reported, which brings another dump.
const DUMP_ATTEMPTS: usize = 5;

/// Runs requests to their end on a thread of their own, since the caller may or may not be in a runtime.
pub fn blocking<T: Send, E: From<io::Error> + Send>(
    requests: impl AsyncFnOnce(Handle) -> Result<T, E> + Send,
) -> Result<T, E> {
    let run = || {
        tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
            let (connection, handle, _) = rtnetlink::new_connection()?;
            tokio::spawn(connection);
            requests(handle).await
        })
    };
    std::thread::scope(|scope| scope.spawn(run).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// A failed request as the system's error, if it was the kernel that refused.
pub fn io_error(error: rtnetlink::Error) -> io::Error {
    match error {
        rtnetlink::Error::NetlinkError(refusal) => refusal.to_io(),
        other => io::Error::other(other),
    }
}

/// All entries of a table. A long one comes in parts, and a change between two can make the kernel skip an entry that
/// was there all along. It then marks a message, which may be the closing one, so the connection must forward those.
pub(crate) async fn dump(handle: &mut Handle, request: Message) -> io::Result<Vec<Message>> {
    let mut request = NetlinkMessage::from(request);
    request.header.flags = NLM_F_REQUEST | NLM_F_DUMP;
    until_whole(|| handle.request(request.clone()).map_err(io_error)).await
}

async fn until_whole<S>(mut ask: impl FnMut() -> io::Result<S>) -> io::Result<Vec<Message>>
where
    S: Stream<Item = NetlinkMessage<Message>>,
{
    let mut entries = Vec::new();
    for _ in 0..DUMP_ATTEMPTS {
        let answers = ask()?;
        let answers: Vec<_> = answers.collect().await;
        let is_whole = answers.iter().all(|answer| answer.header.flags & NLM_F_DUMP_INTR == 0);
        entries.clear();
        for answer in answers {
            match answer.payload {
                NetlinkPayload::InnerMessage(entry) => entries.push(entry),
                NetlinkPayload::Error(refusal) => return Err(refusal.to_io()),
                _ => {}
            }
        }
        if is_whole {
            break;
        }
    }
    Ok(entries)
}

#[cfg(test)]
mod tests {
    use futures_util::{FutureExt, stream};
    use rtnetlink::packet_core::NetlinkHeader;

    use super::*;

    /// How many entries are taken from a kernel whose nth answer has n, and which marks its first `spoilt` answers.
    fn taken(spoilt: usize) -> usize {
        let mut asked = 0;
        let ask = || {
            asked += 1;
            let mut answers: Vec<NetlinkMessage<Message>> = vec![Message::NewLink(Default::default()).into(); asked];
            let mut last = NetlinkMessage::new(NetlinkHeader::default(), NetlinkPayload::Done(Default::default()));
            last.header.flags = if asked <= spoilt { NLM_F_DUMP_INTR } else { 0 };
            answers.push(last);
            Ok(stream::iter(answers))
        };
        until_whole(ask).now_or_never().unwrap().unwrap().len()
    }

    #[test]
    fn an_interrupted_dump_is_asked_for_again_but_not_for_ever() {
        assert_eq!([0, 2, usize::MAX].map(taken), [1, 3, DUMP_ATTEMPTS]);
    }
}
