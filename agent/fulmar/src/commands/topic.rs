//! `fulmar topic`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use fulmar_chain::signet::{Event, Published, Reader, Topic};
use fulmar_chain::{Account, Address, Tx};
use fulmar_keys::file::read_bytes;
use serde_json::{Value, json};

use super::chain::{ChainArgs, block_on, parse_address};
use crate::exit::OrBadInput;
use crate::output;

/// Publish events on chain, for notifiers to pass on
#[derive(clap::Args)]
#[command(after_help = "Examples:
  topic=$(fulmar topic create)
  fulmar topic publish $topic 'price 1.07'
  fulmar topic publish $topic --file alert.bin --json
  fulmar topic list")]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    chain: ChainArgs,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Make a topic that only this account publishes in, and print its id
    Create,
    /// Publish an event of at most 480 bytes, and print its id
    Publish {
        /// The topic's id
        #[arg(value_parser = parse_address)]
        topic: Address,
        #[command(flatten)]
        data: Data,
    },
    /// List the account's topics
    List,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Data {
    /// The event's data, as text
    text: Option<String>,
    /// The data, in hexadecimal
    #[arg(long)]
    hex: Option<String>,
    /// A file whose bytes are the data
    #[arg(long)]
    file: Option<PathBuf>,
}

impl Data {
    fn read(self) -> anyhow::Result<Vec<u8>> {
        let data = match (self.hex, self.file) {
            (Some(digits), _) => hex::decode(digits.trim()).context("--hex")?,
            (_, Some(file)) => {
                let data = read_bytes(&file, Event::MAX_DATA as u64)?;
                ensure!(
                    !Account::has_key_in(&data),
                    "{}: it holds a private key, and events are public",
                    file.display()
                );
                data
            }
            _ => self.text.unwrap_or_default().into_bytes(),
        };
        ensure!(data.len() <= Event::MAX_DATA, "the data has {} bytes, and {} fit", data.len(), Event::MAX_DATA);
        Ok(data)
    }
}

pub fn run(Args { verb, json, chain }: Args) -> anyhow::Result<()> {
    let config = chain.config()?;
    let (ids, mut tx) = (config.signet, Tx::new());
    let print = |id: Address, all: Value| if json { output::json(&all) } else { Ok(writeln!(io::stdout(), "{id}")?) };
    block_on(async {
        let wallet = config.wallet().or_bad_input()?;
        let reader = Reader::new(wallet.client(), ids);
        match verb {
            Verb::Create => {
                ids.calls(&mut tx).create_topic();
                let topic = ids.created::<Topic>(&wallet.send(&tx).await?)?;
                print(topic, json!({"topic": topic}))
            }
            Verb::Publish { topic, data } => {
                ids.calls(&mut tx).publish(topic, &data.read().or_bad_input()?);
                reader.topic(topic).await?;
                let published = wallet.send(&tx).await?.events(&ids.tag::<Published>()).pop();
                let Published { event, ts, .. } = published.context("the transaction published nothing")?;
                print(event, json!({"event": event, "topic": topic, "ts": ts}))
            }
            Verb::List => {
                let topics = reader.topics(wallet.address()).await?.into_iter().map(|it| (it.id, it.events.size));
                if json {
                    return output::json(&Value::from_iter(topics.map(|(id, n)| json!({"topic": id, "events": n}))));
                }
                Ok(output::table(["TOPIC", "EVENTS"], topics.map(|(id, n)| [id.to_string(), n.to_string()]))?)
            }
        }
    })
}
