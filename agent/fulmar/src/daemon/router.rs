//! The router role: an engine, kept in step with its files, the kernel, BFD and the clock.

use std::num::NonZeroUsize;
use std::sync::Arc;

use anyhow::{Context, ensure};
use arc_swap::ArcSwap;
use fulmar_dataplane::engine::afxdp::{self, AfXdp};
use fulmar_dataplane::engine::dpdk::Dpdk;
use fulmar_dataplane::kernel::{Device, Kernel};
use fulmar_dataplane::udp::Sockets;
use fulmar_dataplane::worker::{Handler, Workers};
use fulmar_dataplane::{Link, LinkId, Settings, Tables, xdp};
use fulmar_router::SlowPath;
use fulmar_router::bfd::{Sessions, State};
use fulmar_router::next_hops::WantedHosts;

use super::log::LogControl;
use super::observed::{Attached, Observed};
use super::plan::Plan;
use super::services::Running;
use super::{Engine, Instance, Options, Status, http};
use crate::config::Setup;

/// The most threads that the socket engine starts unasked.
const DEFAULT_THREAD_LIMIT: usize = 8;
const NO_NETLINK: &str = "cannot read the network's devices";

pub struct Router {
    plan: Plan,
    kernel: Kernel,
    hosts: Arc<WantedHosts>,
    afxdp: Option<AfXdp>,
    dpdk: Option<Dpdk>,
    xdp: Option<xdp::Router>,
    observed: Arc<Observed>,
}

impl Router {
    /// Finds out whether the router's files fit this machine, and changes nothing.
    pub async fn prepare(setup: Setup, options: Options) -> anyhow::Result<(Plan, Kernel)> {
        let kernel = Kernel::connect().await.context(NO_NETLINK)?;
        Ok((Plan::new(setup, options, &kernel, None)?, kernel))
    }

    /// Finds out whether `start` would load and attach, and changes nothing.
    pub async fn rehearse((plan, mut kernel): (Plan, Kernel), instance: &Instance) -> anyhow::Result<()> {
        let settings = plan.resolve(&mut kernel, &WantedHosts::default()).await;
        let (config, devices) = (&plan.setup.config, devices_of(&settings, &kernel));
        check_next(&plan, &settings, &kernel)?;
        let extras = match plan.options.engine {
            Engine::Xdp => xdp::Extras { spread: config.xdp.spread, ..Default::default() },
            Engine::Afxdp => steering_to(&afxdp::choose_cpus(&config.afxdp, &devices)?),
            Engine::Dpdk | Engine::Socket => return instance.refuse_if_attached(),
        };
        Ok(xdp::rehearse(settings, plan.now(), extras, &instance.pins(), &devices, &config.xdp.next)?)
    }

    /// Attaching comes last, so that no failure leaves anything attached or a predecessor replaced.
    pub async fn start(
        (plan, mut kernel): (Plan, Kernel),
        instance: &Instance,
        log: LogControl,
        services: Running,
    ) -> anyhow::Result<Self> {
        let options = plan.options;
        let hosts = Arc::new(WantedHosts::default());
        let mut settings = plan.resolve(&mut kernel, &hosts).await;
        settings.links.iter_mut().for_each(|link| link.up &= !plan.peers.contains_key(&link.id));
        services.values().for_each(|service| service.equip(&mut settings, plan.now()));
        check_next(&plan, &settings, &kernel)?;

        let (mut afxdp, mut dpdk, mut inboxes) = (None, None, None);
        let (tables, mut xdp, data_threads) = match options.engine {
            Engine::Xdp => {
                let config = &plan.setup.config.xdp;
                let extras = xdp::Extras { spread: config.spread, ..Default::default() };
                let xdp = xdp::Router::load_with(settings, plan.now(), instance.pins(), config.mode, extras)?;
                (xdp.tables(), Some(xdp), 1)
            }
            Engine::Afxdp => {
                let (config, devices) = (&plan.setup.config, devices_of(&settings, &kernel));
                let cpus = afxdp::choose_cpus(&config.afxdp, &devices)?;
                let extras = steering_to(&cpus);
                let mut xdp = xdp::Router::load_with(settings, plan.now(), instance.pins(), config.xdp.mode, extras)?;
                (afxdp, inboxes) = Some(AfXdp::start(&mut xdp, &config.afxdp, cpus, &devices)?).unzip();
                (xdp.tables(), Some(xdp), 1)
            }
            Engine::Dpdk => {
                instance.refuse_if_attached()?;
                let config = plan.setup.config.dpdk.clone().unwrap_or_default();
                let (engine, handed_over) = Dpdk::start(&config, &kernel, settings, plan.now())?;
                inboxes = Some(handed_over);
                (dpdk.insert(engine).tables(), None, 1)
            }
            Engine::Socket => {
                instance.refuse_if_attached()?;
                let cpus = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
                let asked = plan.setup.config.router.num_processors;
                let threads = if asked == 0 { cpus.min(DEFAULT_THREAD_LIMIT) } else { asked.min(cpus) };
                (Tables::native(settings, plan.now(), threads + Workers::EXTRA_THREADS)?, None, threads)
            }
        };
        let sockets = plan.bind(&Sockets::default())?;
        let queues = xdp.as_mut().map(xdp::Router::take_queues).transpose()?;
        let bfd = Arc::new(Sessions::new(Arc::clone(&tables), plan.peers.clone()));
        let slow_path = Arc::new(SlowPath::new(Arc::clone(&hosts), Arc::clone(&bfd), plan.profile()));
        let handler = Arc::clone(&slow_path) as Arc<dyn Handler>;
        let workers = Workers::start_with(&tables, sockets, queues, inboxes, data_threads, &handler)?;
        let (engine, setup, reloads) = (options.engine, ArcSwap::new(Arc::clone(&plan.setup)), Default::default());
        let attached = ArcSwap::default();
        let observed = Observed { engine, setup, tables, bfd, slow_path, workers, reloads, attached, log, services };
        let observed = Arc::new(observed);
        observed.services.values().try_for_each(|service| Arc::clone(service).join(&observed))?;
        http::serve(&observed)?;

        let mut router = Self { plan, kernel, hosts, afxdp, dpdk, xdp, observed };
        router.update().await?;
        router.report(None);
        router.observed.bfd.started();
        router.plan.record_keys();
        Ok(router)
    }

    /// Waits until something calls for an update. It is safe to cancel.
    pub async fn changed(&mut self) {
        tokio::select! {
            () = self.kernel.changed() => {}
            () = self.hosts.grown() => {}
            () = self.observed.bfd.changed() => {}
        }
    }

    /// Follows the kernel, BFD and the clock. If it cannot, it goes on with what it has, and says so once.
    pub async fn follow(&mut self) {
        let trouble = self.update().await.err().map(|error| format!("{error:#}"));
        if let Some(trouble) = trouble.as_ref().filter(|_| trouble != self.observed.attached.load().trouble) {
            tracing::error!("{trouble}");
        }
        self.report(trouble);
    }

    fn report(&self, trouble: Option<String>) {
        let devices = self.xdp.as_ref().map(|xdp| xdp.attached().clone()).unwrap_or_default();
        self.observed.attached.store(Arc::new(Attached { devices, trouble }));
    }

    async fn update(&mut self) -> anyhow::Result<()> {
        self.kernel.refresh().await.context(NO_NETLINK)?;
        self.plan.follow_clock();
        let settings = self.plan.resolve(&mut self.kernel, &self.hosts).await;
        self.publish(settings.clone())?;
        self.attach(&settings, &Arc::clone(&self.plan.setup))
    }

    /// Takes up the files again, or changes nothing and says why.
    pub async fn reload(&mut self) -> Option<String> {
        let error = self.try_reload().await.err().map(|error| format!("{error:#}"));
        let mut reloads = self.observed.reloads();
        if let Some(error) = &error {
            tracing::error!("reload refused: {error}");
            reloads.refused += 1;
        } else {
            tracing::info!("reloaded");
            reloads.done += 1;
        }
        reloads.last_error.clone_from(&error);
        error
    }

    async fn try_reload(&mut self) -> anyhow::Result<()> {
        self.kernel.refresh().await.context(NO_NETLINK)?;
        let plan = self.plan.again(&self.kernel)?;
        let sockets = plan.bind(&self.observed.workers.sockets())?;
        let settings = plan.resolve(&mut self.kernel, &self.hosts).await;
        check_next(&plan, &settings, &self.kernel)?;
        self.attach(&settings, &plan.setup)?;
        self.report(None);

        let Observed { bfd, slow_path, workers, log, .. } = &*self.observed;
        if plan.setup.config.log != self.plan.setup.config.log {
            log.set_level(plan.setup.config.log.console.level);
        }
        workers.set_sockets(sockets);
        slow_path.set_profile(plan.profile());
        bfd.set_peers(plan.peers.clone());
        self.observed.set_setup(&plan.setup);
        plan.record_keys();
        self.plan = plan;
        self.publish(settings)
    }

    pub fn observed(&self) -> Arc<Observed> {
        Arc::clone(&self.observed)
    }

    pub fn status(&self) -> anyhow::Result<Status> {
        let afxdp = self.afxdp.as_ref().map(AfXdp::status).transpose()?;
        let dpdk = self.dpdk.as_ref().map(Dpdk::status);
        Ok(Status { afxdp, dpdk, ..Status::new(&self.observed)? })
    }

    fn publish(&self, mut settings: Settings) -> anyhow::Result<()> {
        let (sessions, before) = (self.observed.bfd.reports(), self.observed.tables.snapshot());
        self.dpdk.iter().for_each(|dpdk| dpdk.confine(&mut settings));
        let was_up = |id: LinkId| before.slot(id).and_then(|slot| before.link(slot)).map(|link| link.up);
        for link in &mut settings.links {
            let cause =
                if link.up { "BFD does not hear the other end" } else { "its device is down, or it has no route" };
            link.up &= sessions.get(&link.id).is_none_or(|session| session.state == State::Up);
            match (was_up(link.id), link.up) {
                (Some(false), true) => tracing::info!("{} is up", link.id),
                (Some(true), false) => tracing::warn!("{} is down: {cause}", link.id),
                _ => {}
            }
        }
        self.observed.services.values().for_each(|service| service.equip(&mut settings, self.plan.now()));
        Ok(self.observed.tables.update(settings, self.plan.now())?)
    }

    fn attach(&mut self, settings: &Settings, setup: &Setup) -> anyhow::Result<()> {
        self.dpdk.iter_mut().try_for_each(|dpdk| dpdk.follow(settings))?;
        let Some(xdp) = &mut self.xdp else { return Ok(()) };
        let devices = devices_of(settings, &self.kernel);
        let shaped = settings.links.iter().flat_map(Link::shaped_devices).collect();
        xdp.attach(&devices, &shaped, &setup.config.xdp.next)?;
        self.afxdp.iter_mut().for_each(|afxdp| afxdp.follow(xdp, &devices));
        Ok(())
    }
}

fn steering_to(cpus: &[usize]) -> xdp::Extras {
    xdp::Extras { steering: true, workers: cpus.len() as u32, ..Default::default() }
}

/// A program that is named in vain may be a firewall that somebody counts on.
fn check_next(plan: &Plan, settings: &Settings, kernel: &Kernel) -> anyhow::Result<()> {
    let next = &plan.setup.config.xdp.next;
    ensure!(next.is_empty() || plan.options.engine.uses_xdp(), "xdp.next needs the xdp or afxdp engine; remove it");
    Ok(xdp::check_next(next, &devices_of(settings, kernel))?)
}

/// The devices that the links use, each once and in the order of their indices.
fn devices_of<'a>(settings: &Settings, kernel: &'a Kernel) -> Vec<&'a Device> {
    let ports = settings.links.iter().flat_map(Link::ports);
    let mut devices: Vec<_> = ports.filter_map(|port| kernel.device(port.device)).collect();
    devices.sort_by_key(|device| device.index);
    devices.dedup();
    devices
}
