//! `fulmar run`: starts an engine, and keeps its settings in step with the kernel and the clock.

pub mod control;
mod instance;
mod log;
pub mod status;

use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use fulmar_dataplane::kernel::Kernel;
use fulmar_dataplane::udp::{SocketOptions, Sockets};
use fulmar_dataplane::worker::{Handler, Workers};
use fulmar_dataplane::{Settings, Tables, clock, xdp};
use fulmar_router::SlowPath;
use fulmar_router::next_hops::{self, WantedHosts};
use fulmar_wire::UnixTime;
use serde::{Deserialize, Serialize};
use tokio::signal::unix::{SignalKind, signal};

pub use instance::Instance;
pub use status::Status;

use crate::config::Setup;

/// How often the daemon looks at the clock, and at neighbours that have gone stale.
const TICK: Duration = Duration::from_secs(1);
/// Changes come in bursts, and the daemon lets one pass before it looks.
const SETTLE: Duration = Duration::from_millis(10);
const DEFAULT_SOCKET_BUFFER: usize = 4 << 20;

/// How frames reach the pipeline.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    /// In the kernel, on the devices that the links use
    Xdp,
}

struct Daemon {
    setup: Setup,
    /// What the files say. The kernel's part is added for each update.
    configured: Settings,
    kernel: Kernel,
    hosts: Arc<WantedHosts>,
    tables: Arc<Tables>,
    workers: Workers,
    xdp: xdp::Router,
}

/// Runs the router until SIGTERM or SIGINT. The XDP program goes on forwarding afterwards.
pub async fn run(setup: Setup) -> anyhow::Result<()> {
    log::start(&setup.config.log);
    xdp::check_privileges()?;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let instance = Instance::new(&setup.config)?;
    let _lock = instance.lock()?;
    let control = control::Listener::bind(&instance)?;
    let mut daemon = Daemon::start(setup, &instance).await?;
    tracing::info!(id = instance.id(), isd_as = %daemon.configured.isd_as, "ready");

    let mut tick = tokio::time::interval(TICK);
    tick.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let mut last_failure = None;
    loop {
        tokio::select! {
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            Ok(client) = control.accept() => {
                match daemon.status() {
                    Ok(status) => control::answer(client, status),
                    Err(error) => tracing::error!("{error:#}"),
                }
                continue;
            }
            () = daemon.kernel.changed() => tokio::time::sleep(SETTLE).await,
            () = daemon.hosts.grown() => tokio::time::sleep(SETTLE).await,
            _ = tick.tick() => {}
        }
        // The router goes on with what it has, and says so once.
        let failure = daemon.update().await.err().map(|error| format!("{error:#}"));
        if let Some(failure) = failure.as_ref().filter(|_| failure != last_failure) {
            tracing::error!("{failure}");
        }
        last_failure = failure;
    }
    tracing::info!("stopping; XDP goes on forwarding until `fulmar detach`");
    Ok(())
}

impl Daemon {
    async fn start(setup: Setup, instance: &Instance) -> anyhow::Result<Self> {
        let mut kernel = Kernel::connect().await.context("cannot read the network's devices")?;
        let mut configured = setup.settings();
        for link in configured.links.iter_mut().filter(|link| link.local.ip().is_unspecified()) {
            link.local =
                choose_local(link.local, link.remote).with_context(|| format!("{} has no local address", link.id))?;
        }
        next_hops::check_addresses(&kernel, &configured.links)?;
        let hosts = Arc::new(WantedHosts::default());
        let settings = resolve(&mut kernel, &configured, &hosts).await;

        let mut xdp = xdp::Router::load(settings, now(&configured), instance.pins(), setup.config.xdp.mode)?;
        let or_default = |size| if size == 0 { DEFAULT_SOCKET_BUFFER } else { size };
        let options = SocketOptions {
            receive_buffer: or_default(setup.config.router.receive_buffer_size),
            send_buffer: or_default(setup.config.router.send_buffer_size),
            segment: false,
        };
        let sockets = Sockets::default().rebind(configured.links.iter().map(|link| link.local), options)?;
        let tables = xdp.tables();
        let handler: Arc<dyn Handler> = Arc::new(SlowPath::new(Arc::clone(&hosts)));
        let workers = Workers::start(&tables, sockets, Some(xdp.take_queues()?), 1, &handler)?;

        let mut daemon = Self { setup, configured, kernel, hosts, tables, workers, xdp };
        daemon.attach()?;
        Ok(daemon)
    }

    async fn update(&mut self) -> anyhow::Result<()> {
        self.kernel.refresh().await.context("cannot read the network's devices")?;
        self.configured.wall_offset.follow(self.setup.config.agent.clock_offset);
        let settings = resolve(&mut self.kernel, &self.configured, &self.hosts).await;
        for (was, is) in self.tables.snapshot().settings().links.iter().zip(&settings.links) {
            if was.up != is.up {
                tracing::warn!("{} is {}", is.id, if is.up { "up" } else { "down" });
            }
        }
        self.tables.update(settings, now(&self.configured))?;
        self.attach()
    }

    fn attach(&mut self) -> anyhow::Result<()> {
        let snapshot = self.tables.snapshot();
        let mut devices: Vec<_> = snapshot.links().filter_map(|(_, link)| self.kernel.device(link.device?)).collect();
        devices.sort_by_key(|device| device.index);
        devices.dedup();
        Ok(self.xdp.attach(&devices)?)
    }

    fn status(&self) -> anyhow::Result<Status> {
        let (links, reasons) = status::of_links(&self.tables)?;
        Ok(Status {
            id: self.setup.config.general.id.clone(),
            isd_as: self.configured.isd_as,
            engine: Engine::Xdp,
            devices: self.xdp.attached().values().cloned().collect(),
            links,
            reasons,
            send_errors: self.workers.send_errors(),
        })
    }
}

fn now(settings: &Settings) -> UnixTime {
    settings.wall_offset.wall(clock::monotonic())
}

async fn resolve(kernel: &mut Kernel, configured: &Settings, hosts: &WantedHosts) -> Settings {
    let mut settings = configured.clone();
    next_hops::resolve_links(kernel, &mut settings.links).await;
    settings.hosts = next_hops::resolve_hosts(kernel, &settings.links, hosts).await;
    settings
}

/// The address that the kernel would send from to `remote`, with the port of `local`.
fn choose_local(local: SocketAddr, remote: Option<SocketAddr>) -> std::io::Result<SocketAddr> {
    let probe = UdpSocket::bind((local.ip(), 0))?;
    probe.connect(remote.as_slice())?;
    let mut chosen = probe.local_addr()?;
    chosen.set_port(local.port());
    Ok(chosen)
}
