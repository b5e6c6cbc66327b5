//! `fulmar witness`.

use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, anyhow, ensure};
use fulmar_chain::Address;
use fulmar_chain::signet::{self, Reader};
use fulmar_endhost::{Flow, Path, Reservation, Socket};
use fulmar_keys::drkey::{Epoch, KeyId, KeyKind, Protocol};
use fulmar_signet::witness::{Probe, Registrar, Witness};
use fulmar_wire::signet::Message;
use fulmar_wire::{ScionSocketAddr, UnixTime};
use humantime::format_duration;
use serde_json::json;

use super::chain::{ChainArgs, block_on, parse_address};
use crate::config::{Roles, Setup};
use crate::exit::OrBadInput;
use crate::output::{self, or_dash};

const RECEIPT_PATIENCE: Duration = Duration::from_secs(2);
/// How long after its release a key may take to show on chain.
const KEY_PATIENCE: Duration = Duration::from_secs(10);
const KEY_POLL: Duration = Duration::from_millis(100);

/// Register this AS as a witness of notifications, or look into any witness
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fulmar witness register --config router.toml
  fulmar witness show 0x5c1f...
  fulmar witness probe 0x5c1f... 1-ff00:0:112,10.0.0.2:31001 --path path.json --config host.toml")]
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
    /// Register the router's witness and its key chains, unless that is done. A running router does so by itself
    Register,
    /// Show a witness's schedule, and how far its keys are registered and disclosed
    Show {
        /// The witness [default: that of the router in --config]
        #[arg(value_parser = parse_address)]
        id: Option<Address>,
    },
    /// Have a witness stamp a packet, and check the stamp once its key is disclosed. It needs [keys] in --config
    Probe(ProbeArgs),
}

#[derive(clap::Args)]
struct ProbeArgs {
    /// The witness
    #[arg(value_parser = parse_address)]
    id: Address,
    /// Where the packet goes. A recipient ignores it
    #[arg(value_name = "ISD-AS,IP:PORT")]
    to: ScionSocketAddr,
    /// The file of a path through the witness's AS
    #[arg(long, value_name = "FILE")]
    path: PathBuf,
    /// A reservation file; repeat it for each AS that has granted one
    #[arg(long = "reservation", value_name = "FILE")]
    reservations: Vec<PathBuf>,
    /// Stop at the receipt, which shows that the AS stamps but not that the keys on chain are its own
    #[arg(long)]
    no_wait: bool,
}

pub fn run(Args { verb, json, chain }: Args) -> anyhow::Result<()> {
    let file = || chain.config.as_deref().ok_or_else(|| anyhow!("this needs --config FILE")).or_bad_input();
    let own = || -> anyhow::Result<_> {
        let setup = Setup::load(file()?)?;
        let witness = setup.witness().and_then(|site| Ok(Witness::open(site)?));
        witness.with_context(|| setup.path.display().to_string()).or_bad_input()
    };
    let config = chain.config()?;
    block_on(async {
        let client = config.client()?;
        let reader = Reader::new(&client, config.signet);
        let witness = match verb {
            Verb::Register => Registrar::new(own()?, config.wallet()?, config.signet).register().await?,
            Verb::Show { id: Some(id) } => reader.witness(id).await?,
            Verb::Show { id: None } => {
                let id =
                    own()?.id()?.context("this router has registered no witness; see `fulmar witness register`")?;
                reader.witness(id).await?
            }
            Verb::Probe(args) => return probe(&args, &Roles::load(file()?)?, reader, json).await,
        };
        show(&witness, reader, client.now_ms().await?, json).await
    })
}

async fn show(witness: &signet::Witness, reader: Reader<'_>, now: u64, json: bool) -> anyhow::Result<()> {
    let (schedule, registered) = (witness.timing()?, witness.schedule());
    // The chain with the latest key that is due, or the one before while that key is on its way.
    let due = schedule.key_at(now.saturating_sub(registered.lag())).chain.min(witness.next.saturating_sub(1));
    let mut disclosed = None;
    for chain in [due.saturating_sub(1), due] {
        let index = reader.chain(witness, chain).await?.map_or(0, |chain| chain.last);
        disclosed = (index > 0).then(|| schedule.span(fulmar_wire::signet::KeyId { chain, index }).end).or(disclosed);
    }
    if json {
        return output::json(&json!({
            "id": witness.id, "isd_as": witness.isd_as, "owner": witness.owner, "interval_ms": witness.interval,
            "delay_ms": witness.delay, "length": witness.length, "registered_from_ms": registered.from,
            "registered_until_ms": registered.until, "disclosed_until_ms": disclosed,
        }));
    }
    let (duration, time) = (|ms| format_duration(Duration::from_millis(ms)).to_string(), UnixTime::from_millis);
    let rows = [
        ("AS, unproved", witness.isd_as.to_string()),
        ("owner", witness.owner.to_string()),
        ("interval", duration(witness.interval)),
        ("delay", duration(witness.delay)),
        ("keys in a chain", witness.length.to_string()),
        ("registered from", time(registered.from).to_string()),
        ("registered until", time(registered.until).to_string()),
        ("disclosed until", or_dash(disclosed.map(time))),
    ];
    Ok(output::table(["WITNESS", &witness.id.to_string()], rows.map(|(name, value)| [name.to_owned(), value]))?)
}

async fn probe(args: &ProbeArgs, roles: &Roles, reader: Reader<'_>, json: bool) -> anyhow::Result<()> {
    let (path, drkeys) = (Path::load(&args.path).or_bad_input()?, roles.drkeys().or_bad_input()?);
    let reservations: Vec<_> =
        args.reservations.iter().map(|file| Reservation::load(file)).collect::<Result<_, _>>().or_bad_input()?;
    let (witness, clock_offset) = (reader.witness(args.id).await?, roles.config.agent.clock_offset);
    let (isd_as, schedule) = (witness.isd_as, witness.timing()?);
    if path.ases().iter().all(|hop| hop.isd_as != isd_as) {
        return Err(anyhow!("{} does not cross the witness's AS, {isd_as}", args.path.display())).or_bad_input();
    }
    let socket =
        Socket::bind_towards(path.next_hop()).context("cannot open a socket towards the path's first router")?;
    let from = ScionSocketAddr::new(path.source(), socket.local_addr()?);
    let now = || UnixTime::from(SystemTime::now()) + clock_offset;

    let mut epochs = [now() - 2 * RECEIPT_PATIENCE, now() + 30 * RECEIPT_PATIENCE].map(Epoch::at).to_vec();
    epochs.dedup();
    let mut keys = Vec::new();
    for epoch in epochs {
        let kind = KeyKind::AsHost { src: isd_as, dst: from.isd_as, dst_host: from.ip.into() };
        let id = KeyId { protocol: Protocol::SIGNET, epoch, kind };
        keys.push((epoch, drkeys.fetch(&id).await.with_context(|| format!("cannot get {id}"))?.into()));
    }
    let message = Message::new(from, args.to, Probe::NOTIFICATION);
    let flow = || Flow::new(from, args.to, &path, &reservations);
    flow().or_bad_input()?;
    let receipt = Probe { witness: isd_as, message, keys, clock_offset }
        .send(&socket, flow, path.next_hop(), RECEIPT_PATIENCE)?
        .with_context(|| format!("no receipt came from {isd_as}; `fulmar status` on its router shows why"))?;

    if !args.no_wait {
        let release = UnixTime::from_millis(schedule.release(schedule.key_at(receipt.ts)));
        let deadline = Instant::now() + release.since(now()) + KEY_PATIENCE;
        eprintln!("{isd_as} has stamped the probe. Its key is due at {release}.");
        tokio::time::sleep(release.since(now())).await;
        let key = loop {
            match reader.key(&witness, receipt.ts).await? {
                Some(key) => break key,
                None => ensure!(Instant::now() < deadline, "witness {} has not disclosed the stamp's key", args.id),
            }
            tokio::time::sleep(KEY_POLL).await;
        };
        let is_genuine = key.stamp_key().verifies(&message, receipt.ts, &receipt.tag);
        ensure!(is_genuine, "{isd_as} does not stamp with the keys of witness {}; do not trust it", args.id);
    }
    if json {
        let tag = hex::encode(receipt.tag);
        return output::json(
            &json!({"isd_as": isd_as, "stamped_ms": receipt.ts, "tag": tag, "verified": !args.no_wait}),
        );
    }
    let checked = if args.no_wait { "not checked" } else { "yes" };
    let row = [isd_as.to_string(), UnixTime::from_millis(receipt.ts).to_string(), checked.to_owned()];
    Ok(output::table(["WITNESS", "STAMPED", "VERIFIES"], [row])?)
}
