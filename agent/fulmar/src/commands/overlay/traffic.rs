//! `fulmar overlay ping` and `perf`.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{bail, ensure};
use fulmar_spon::frame::MAX_PAYLOAD;
use fulmar_spon::relay::local::{Event, Reader, Request};
use fulmar_spon::{Options, Service};
use fulmar_wire::Bandwidth;
use serde_json::json;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::ask;
use crate::config::ConfigArg;
use crate::output;

const LIFETIME: Duration = Duration::from_secs(2);
const PERF_CHANNEL: u16 = 2;
/// How much `perf` writes at once.
const BATCH: usize = 16 << 10;

fn short_time(text: &str) -> anyhow::Result<Duration> {
    let time = humantime::parse_duration(text)?;
    ensure!(time <= Duration::from_secs(3600), "the limit is an hour");
    Ok(time)
}

#[derive(clap::Args)]
struct Messages {
    /// The other relay's name
    name: String,
    /// The bytes in a message
    #[arg(long, default_value = "300", value_parser = clap::value_parser!(u16).range(8..=MAX_PAYLOAD as i64))]
    size: u16,
    /// How many paths that share no relay; 0 floods
    #[arg(long, default_value = "2", value_parser = clap::value_parser!(u8).range(0..=8))]
    paths: u8,
    /// Use the Reliable service in place of Priority
    #[arg(long)]
    reliable: bool,
    #[command(flatten)]
    relay: ConfigArg,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Messages {
    fn numbered(&self, number: u64, echo: bool) -> Request {
        let service = if self.reliable { Service::Reliable } else { Service::Priority(5, LIFETIME) };
        let mut payload = number.to_be_bytes().to_vec();
        payload.resize(self.size.into(), 0);
        Request::Send(Options { service, paths: self.paths, echo }, payload)
    }
}

/// The next message's number and length.
async fn next(reader: &mut Reader) -> anyhow::Result<(u64, usize)> {
    loop {
        match reader.next().await? {
            Event::Payload(payload) => {
                return Ok((payload.first_chunk().copied().map_or(u64::MAX, u64::from_be_bytes), payload.len()));
            }
            Event::Refused(why) => bail!("the relay refuses: {why}"),
            _ => {}
        }
    }
}

/// Have another relay send messages back, and time them
#[derive(clap::Args)]
#[command(after_help = "Example:\n  fulmar overlay ping hongkong --paths 0 --count 20")]
pub struct Ping {
    #[command(flatten)]
    messages: Messages,
    /// How many
    #[arg(long, default_value = "4", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    count: u32,
    /// The time between two
    #[arg(long, default_value = "500ms", value_parser = short_time)]
    interval: Duration,
    /// How long to wait for the last answers
    #[arg(long, default_value = "3s", value_parser = short_time)]
    timeout: Duration,
}

impl Ping {
    pub async fn run(self) -> anyhow::Result<()> {
        let Self { messages, count, interval, timeout } = self;
        let channel = std::process::id() as u16 | 0x8000;
        let (_, mut reader, mut writer) = ask(&messages.relay, Request::Open(messages.name.clone(), channel)).await?;
        let (start, mut times) = (Instant::now(), Vec::new());
        // A message's number is when it was sent.
        let send = async {
            for number in 0..count {
                sleep_until(start + interval * number).await;
                writer.send([messages.numbered(start.elapsed().as_nanos() as u64, true)]).await?;
            }
            std::future::pending().await
        };
        let receive = async {
            while times.len() < count as usize {
                let (sent, len) = next(&mut reader).await?;
                let ms = start.elapsed().saturating_sub(Duration::from_nanos(sent)).as_secs_f64() * 1e3;
                times.push(ms);
                if !messages.json {
                    writeln!(io::stdout(), "{len} bytes from {}: {ms:.2} ms", messages.name)?;
                }
            }
            anyhow::Ok(())
        };
        let both = async {
            tokio::select! { outcome = send => outcome, outcome = receive => outcome }
        };
        timeout_at(start + interval * count + timeout, both).await.unwrap_or(Ok(()))?;

        times.sort_by(f64::total_cmp);
        let (received, median) = (times.len(), times.get(times.len() / 2));
        if messages.json {
            output::json(&json!({ "sent": count, "received": received, "median_ms": median, "max_ms": times.last() }))?;
        } else if let Some(median) = median {
            writeln!(io::stdout(), "{received} of {count} came back, with a median of {median:.2} ms.")?;
        }
        ensure!(received > 0, "nothing came back from {}; see `fulmar overlay links`", messages.name);
        Ok(())
    }
}

/// Send messages to another relay for a while, or count those that come from it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  fulmar overlay perf frankfurt --receive --time 15s    (in Hong Kong)\n  \
    fulmar overlay perf hongkong --rate 10mbit            (in Frankfurt)")]
pub struct Perf {
    #[command(flatten)]
    messages: Messages,
    /// Count what comes, until the time is over or nothing has come for two seconds
    #[arg(long)]
    receive: bool,
    /// The rate of the payloads [default: as fast as the relay takes them]
    #[arg(long, conflicts_with = "receive")]
    rate: Option<Bandwidth>,
    /// For how long
    #[arg(long, default_value = "10s", value_parser = short_time)]
    time: Duration,
}

impl Perf {
    pub async fn run(self) -> anyhow::Result<()> {
        let Self { messages, receive, rate, time } = self;
        let (_, mut reader, mut writer) =
            ask(&messages.relay, Request::Open(messages.name.clone(), PERF_CHANNEL)).await?;
        let (mut start, mut count, mut bytes, mut in_order) = (Instant::now(), 0, 0, true);
        let (end, mut last) = (start + time, start);
        if receive {
            eprintln!("Listening for {}", messages.name);
            while let Ok(message) =
                timeout_at(if count == 0 { end } else { end.min(last + LIFETIME) }, next(&mut reader)).await
            {
                let (number, len) = message?;
                last = Instant::now();
                start = if count == 0 { last } else { start };
                (in_order, count, bytes) = (in_order && number == count, count + 1, bytes + len as u64);
            }
        }
        while !receive && last < end {
            let size = u64::from(messages.size);
            let due =
                rate.map_or(u64::MAX, |rate| (rate.bps() as f64 * start.elapsed().as_secs_f64()) as u64 / 8 / size + 1);
            let batch = count..due.min(count + (BATCH as u64).div_ceil(size));
            if batch.is_empty() {
                tokio::time::sleep(Duration::from_millis(1)).await;
            } else if let Ok(sent) =
                timeout_at(end + LIFETIME, writer.send(batch.clone().map(|number| messages.numbered(number, false))))
                    .await
            {
                (count, bytes) = sent.map(|()| (batch.end, batch.end * size))?;
            }
            last = Instant::now();
        }

        let seconds = (last - start).as_secs_f64().max(1e-3);
        let (per_second, rate) = (count as f64 / seconds, Bandwidth::from_bps((8.0 * bytes as f64 / seconds) as u64));
        if messages.json {
            return output::json(
                &json!({ "messages": count, "per_second": per_second, "bps": rate.bps(), "in_order": receive.then_some(in_order) }),
            );
        }
        Ok(writeln!(io::stdout(), "{count} messages in {seconds:.1} s: {per_second:.0} a second, {rate}.")?)
    }
}
