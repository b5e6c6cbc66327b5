//! `fulmar run`: starts the roles, and serves their signals and control socket.

pub mod control;
mod http;
mod instance;
mod log;
mod observed;
mod plan;
pub mod reload;
mod router;
pub mod services;
pub mod status;
mod supervisor;
pub mod upgrade;

use std::time::Duration;

use fulmar_dataplane::xdp;
use fulmar_gateway::Gateway;
use futures_util::future::OptionFuture;
use nix::sys::stat::{Mode, umask};
use serde::{Deserialize, Serialize};
use tokio::signal::unix::{SignalKind, signal};

pub use instance::{Instance, namespace_cookie};
pub use plan::choose_local;
pub use status::{Report, Status};

use self::log::LogControl;
use self::router::Router;
use self::services::Services;
use self::upgrade::{End, Succession};
use crate::config::Roles;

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
    /// In pinned workers with hardware AES, over AF_XDP sockets, with XDP to fall back on
    Afxdp,
    /// In pinned workers with hardware AES, on ports that DPDK drives; needs `make dpdk`
    Dpdk,
    /// Over UDP sockets, with no privilege: for loopback topologies and containers
    Socket,
}

impl Engine {
    /// Whether the XDP program runs on the links' devices.
    fn uses_xdp(self) -> bool {
        matches!(self, Self::Xdp | Self::Afxdp)
    }

    /// Whether it forwards Ethernet frames itself, and admits the kernel's traffic in a tc filter.
    fn forwards_frames(self) -> bool {
        self != Self::Socket
    }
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

/// Runs the roles until SIGTERM, SIGINT or an upgrade. An XDP program goes on forwarding afterwards.
pub async fn run(roles: Roles, options: Options, succession: &mut Succession) -> anyhow::Result<End> {
    let mut reloads = reload::Requests::listen()?;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // Whatever a role or a library creates is for this user alone.
    umask(umask(Mode::all()) | Mode::S_IRWXG | Mode::S_IRWXO);
    let log = LogControl::start(&roles.config.log);
    let uses_xdp = roles.router.is_some() && options.engine.uses_xdp();
    if roles.router.is_some() && options.engine.forwards_frames() {
        xdp::check_privileges()?;
    }
    if options.scmp_zero_key {
        tracing::warn!("--scmp-zero-key: anybody can forge this router's SCMP tags");
    }
    let instance = Instance::new(&roles.config)?;
    let _lock = instance.lock()?;
    let control = control::Listener::bind(&instance)?;

    // A router serves the metrics of every role.
    let metrics = roles.router.is_none().then(|| http::Metrics::bind(&roles.config)).transpose()?.flatten();
    let mut services = Services::start(&roles)?;
    metrics.map(|metrics| metrics.serve(services.running())).transpose()?;
    let prepared = OptionFuture::from(roles.router.map(|setup| Router::prepare(setup, options))).await.transpose()?;
    // The gateway starts first because it leaves nothing behind if the router then fails.
    let offset = roles.config.agent.clock_offset;
    let gateway =
        OptionFuture::from(roles.gateway.map(async |(config, supply)| Gateway::start(&config, supply, offset).await));
    let mut gateway = gateway.await.transpose()?;
    gateway.iter().for_each(|gateway| services.report_on(gateway));
    let router =
        OptionFuture::from(prepared.map(|prepared| Router::start(prepared, &instance, log, services.running())));
    let mut router = router.await.transpose()?;
    succession.settle();
    tracing::info!(id = instance.id(), "ready");
    supervisor::ready();

    let mut tick = tokio::time::interval(TICK);
    tick.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let watchdog = supervisor::Watchdog::from_environment();
    loop {
        tokio::select! {
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            () = succession.due() => {
                supervisor::reloading();
                return Ok(End::Upgrade);
            }
            client = reloads.next() => reload::run(client, (&roles.path, &roles.config), router.as_mut(), &services).await,
            Ok(client) = control.accept() => {
                let observed = router.as_ref().map(Router::observed);
                match router.as_ref().map(Router::status).transpose() {
                    Ok(router) => {
                        let gateway = gateway.as_ref().map(Gateway::status);
                        let (agent, reload_refused) = (Some(succession.status()), services.running().refused_reload());
                        let report = Report { agent, reload_refused, router, gateway, services: services.status() };
                        control::answer(client, report, observed, reloads.queue());
                    }
                    Err(error) => tracing::error!("{error:#}"),
                }
                continue;
            }
            Some(error) = services.failed() => return Err(error),
            Some(error) = OptionFuture::from(gateway.as_mut().map(Gateway::failed)) => return Err(error.into()),
            Some(()) = OptionFuture::from(router.as_mut().map(Router::changed)) => tokio::time::sleep(SETTLE).await,
            _ = tick.tick() => watchdog.pet(),
        }
        OptionFuture::from(router.as_mut().map(Router::follow)).await;
    }
    supervisor::stopping();
    tracing::info!("stopping{}", if uses_xdp { "; XDP goes on forwarding until `fulmar detach`" } else { "" });
    Ok(End::Stopped)
}
