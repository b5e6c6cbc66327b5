//! `fulmar run`: starts the router, and serves its signals and control socket.

pub mod control;
mod http;
mod instance;
mod log;
mod observed;
mod plan;
mod router;
pub mod status;

use std::time::Duration;

use fulmar_dataplane::xdp;
use serde::{Deserialize, Serialize};
use tokio::signal::unix::{SignalKind, signal};

pub use instance::Instance;
pub use status::Status;

use self::log::LogControl;
use self::router::Router;
use crate::config::Setup;

/// How often the daemon looks at the clock, and at neighbours that have gone stale.
const TICK: Duration = Duration::from_secs(1);
/// Changes come in bursts, and the daemon lets one pass before it looks.
const SETTLE: Duration = Duration::from_millis(10);

/// How packets reach the pipeline.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    /// In the kernel, on the devices that the links use
    Xdp,
    /// Over UDP sockets, with no privilege: for loopback topologies and containers
    Socket,
}

/// What the command line says about how to run.
#[derive(Clone, Copy, clap::Args)]
pub struct Options {
    /// How packets reach the pipeline
    #[arg(long, value_enum, default_value = "xdp")]
    engine: Engine,
    /// Tag and check SCMP with the all-zero key, as upstream v0.15.1 does. It authenticates nothing; for tests
    #[arg(long)]
    scmp_zero_key: bool,
}

/// Runs the router until SIGTERM or SIGINT. An XDP program goes on forwarding afterwards.
pub async fn run(setup: Setup, options: Options) -> anyhow::Result<()> {
    let mut hangup = signal(SignalKind::hangup())?;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let log = LogControl::start(&setup.config.log);
    if options.engine == Engine::Xdp {
        xdp::check_privileges()?;
    }
    if options.scmp_zero_key {
        tracing::warn!("--scmp-zero-key: anybody can forge this router's SCMP tags");
    }
    let (instance, isd_as) = (Instance::new(&setup.config)?, setup.topology.isd_as);
    let _lock = instance.lock()?;
    let control = control::Listener::bind(&instance)?;
    let mut router = Router::start(setup, options, &instance, log).await?;
    tracing::info!(id = instance.id(), %isd_as, "ready");

    let mut tick = tokio::time::interval(TICK);
    tick.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let mut last_failure = None;
    loop {
        tokio::select! {
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            _ = hangup.recv() => router.reload().await,
            Ok(client) = control.accept() => {
                match router.status() {
                    Ok(status) => control::answer(client, status),
                    Err(error) => tracing::error!("{error:#}"),
                }
                continue;
            }
            () = router.changed() => tokio::time::sleep(SETTLE).await,
            _ = tick.tick() => {}
        }
        // The router goes on with what it has, and says so once.
        let failure = router.update().await.err().map(|error| format!("{error:#}"));
        if let Some(failure) = failure.as_ref().filter(|_| failure != last_failure) {
            tracing::error!("{failure}");
        }
        last_failure = failure;
    }
    match options.engine {
        Engine::Xdp => tracing::info!("stopping; XDP goes on forwarding until `fulmar detach`"),
        Engine::Socket => tracing::info!("stopping"),
    }
    Ok(())
}
