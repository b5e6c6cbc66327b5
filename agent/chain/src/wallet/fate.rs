//! Finding out for certain what became of a signed transaction.
//!
//! The same bytes run at most once, so sending them again is always safe, and is the only thing ever done. Silence
//! proves nothing. Neither does a refusal alone: a node also refuses a transaction that ran and that it has forgotten.

use std::time::{Duration, SystemTime};

use fulmar_wire::UnixTime;
use tokio::time::{Instant, sleep};
use tonic::Code;

use super::store::InFlight;
use crate::client::Executed;
use crate::outcome::Outcome;
use crate::{Cause, Client, Error, Failure};

/// How many time-outs a caller waits before it is told of the doubt.
pub(super) const PATIENCE: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// How long a refusal must stand. Behind one URL there may be several nodes, some of them a little behind.
const REFUSAL_STANDS: Duration = Duration::from_secs(1);

enum Finding {
    Ran(Executed),
    NotRun(Cause),
    /// It cannot run any more, and the node cannot tell whether it did.
    Forgotten,
}

/// The outcome of a transaction, or else the reason why it is still not known.
pub(super) async fn settle(client: &Client, entry: &InFlight) -> Result<Outcome, String> {
    let (digest, checkpoint) = (entry.signed.transaction.digest(), entry.checkpoint);
    let deadline = Instant::now() + client.config().timeout * PATIENCE;
    let (mut pause, mut refused_before) = (FIRST_PAUSE, false);
    loop {
        match inquire(client, entry).await {
            Ok(Finding::Ran(executed)) => {
                if !executed.checkpointed {
                    client.await_checkpoint(digest).await;
                }
                return Ok(executed.outcome);
            }
            Ok(Finding::NotRun(cause)) if refused_before => return Ok(Err(Failure::unexecuted(cause))),
            Ok(Finding::NotRun(_)) => {
                refused_before = true;
                sleep(REFUSAL_STANDS).await;
            }
            Ok(Finding::Forgotten) => {
                return Err(format!(
                    "the node no longer has the history from checkpoint {checkpoint} on, so use one that has"
                ));
            }
            Err(error) if Instant::now() + pause >= deadline => return Err(error.to_string()),
            Err(error) => {
                tracing::debug!(%digest, %error, "sending the same transaction again");
                sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        }
    }
}

async fn inquire(client: &Client, entry: &InFlight) -> Result<Finding, Error> {
    let InFlight { signed, checkpoint, send_before_ms, clock_offset, .. } = entry;
    if let Some(limit) = *send_before_ms
        && client.now_ms().await?.max((UnixTime::from(SystemTime::now()) + *clock_offset).as_millis()) >= limit
    {
        let executed = client.lookup(signed.transaction.digest()).await?;
        return Ok(executed.map_or(Finding::NotRun(Cause::Abandoned), Finding::Ran));
    }
    let error = match client.execute(signed).await {
        Ok(executed) => return Ok(Finding::Ran(executed)),
        Err(error) => error,
    };
    if let Some(executed) = client.lookup(signed.transaction.digest()).await? {
        return Ok(Finding::Ran(executed));
    }
    // Sui's code for what no retry can mend, such as a spent input or a past expiry.
    let Error::Rpc { code: Code::InvalidArgument, reason, .. } = error else { return Err(error) };

    // Had it run, it would have changed every gas coin, and be in the history.
    let coins = &signed.transaction.gas_payment.objects;
    let ids: Vec<_> = coins.iter().map(|coin| *coin.object_id()).collect();
    let (now, head) = tokio::try_join!(client.heads(&ids), client.head())?;
    let untouched = coins.iter().zip(now).any(|(then, now)| now.is_some_and(|now| now.version == then.version()));
    // It may have run since the look-up, and be itself what changed the coins.
    if !untouched && let Some(executed) = client.lookup(signed.transaction.digest()).await? {
        return Ok(Finding::Ran(executed));
    }
    let remembered = head.oldest_checkpoint <= *checkpoint;
    Ok(if untouched || remembered { Finding::NotRun(Cause::Refused(reason)) } else { Finding::Forgotten })
}
