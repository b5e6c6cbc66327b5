//! The GLWP role: its router honours guarantees, and one agent of the AS discovers them.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, SystemTime};

use anyhow::{Context, ensure};
use fulmar_dataplane::glwp::{self as pipeline, Blocked};
use fulmar_dataplane::{Settings, Tables};
use fulmar_glwp::{Agreed, Config, Matrix, Node, Schedule, Store};
use fulmar_keys::drkey::KeySource;
use fulmar_wire::glwp::Secret;
use fulmar_wire::{ClockOffset, UnixTime};
use futures_util::future::LocalBoxFuture;
use serde_json::{Value, json};

use super::{Kind, Metric, Service, key_server};
use crate::config::{Roles, Setup};
use crate::daemon::observed::Observed;

pub const KIND: Kind = Kind { name: "glwp", is_on: |config| config.glwp.is_some(), check, start };

const TICK: Duration = Duration::from_secs(1);

struct Role {
    service: Option<Arc<fulmar_glwp::Service>>,
    files: Mutex<Files>,
    /// A router without the service goes through a change of matrix by itself.
    own: Mutex<Agreed>,
    store: Store,
    tables: OnceLock<Arc<Tables>>,
    clock_offset: ClockOffset,
}

struct Files {
    config: Config,
    matrix: Matrix,
    secrets: Vec<Secret>,
}

impl Files {
    fn read(router: &Setup) -> anyhow::Result<Self> {
        let secrets = [&router.keys.master0, &router.keys.master1].map(Secret::derive).into();
        Ok(Self { config: router.glwp()?.clone(), matrix: router.matrix()?, secrets })
    }
}

fn router(roles: &Roles) -> anyhow::Result<&Setup> {
    roles.router.as_ref().context("[glwp] belongs in the file of a router; set general.id")
}

fn check(roles: &Roles) -> anyhow::Result<()> {
    let (router, config) = (router(roles)?, &roles.config);
    router.matrix()?;
    ensure!(
        router.glwp()?.listen.is_none() || config.keys.is_some() || config.key_server.is_some(),
        "glwp.listen: the service needs other ASes' keys; add a [key_server], or [keys] with the protocol glwp"
    );
    Ok(())
}

fn keys(roles: &Roles) -> anyhow::Result<Arc<dyn KeySource>> {
    key_server::RUNNING.get().map_or_else(|| roles.drkeys(), |server| Ok(Arc::clone(server) as _))
}

fn start(roles: &Roles) -> anyhow::Result<Arc<dyn Service>> {
    let router = router(roles)?;
    let (files, store, clock_offset) = (Files::read(router)?, router.glwp_store(), roles.config.agent.clock_offset);
    let service = files.config.listen.zip(files.config.relay()).map(|addresses| {
        let (site, surroundings) = router.glwp_site(keys(roles)?)?;
        anyhow::Ok(Arc::new(fulmar_glwp::Service::open(
            site,
            surroundings,
            addresses.into(),
            store.clone(),
            clock_offset,
        )?))
    });
    let (service, own) = (service.transpose()?, store.agreed()?.into());
    let role = Role { service, files: files.into(), own, store, tables: OnceLock::new(), clock_offset };
    role.follow_matrix()?;
    Ok(Arc::new(role))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Role {
    fn now(&self) -> UnixTime {
        UnixTime::from(SystemTime::now()) + self.clock_offset
    }

    /// Without the service, it has to assume that a guarantee has just been given.
    fn follow_matrix(&self) -> anyhow::Result<()> {
        let (files, mut own, now) = (lock(&self.files), lock(&self.own), self.now());
        if self.service.is_some() {
            return Ok(());
        }
        if *own.schedule.target() != Matrix::default() {
            own.schedule.promise(now + files.config.lifetime, TICK);
        }
        let has_moved = own.schedule.follow(&files.matrix, UnixTime::default(), now);
        let news = has_moved.then(|| own.clone());
        drop((files, own));
        Ok(self.store.save((news, None))?)
    }

    fn schedule<T>(&self, look: impl FnOnce(&Schedule) -> T) -> T {
        match &self.service {
            Some(service) => service.inspect(|node, _| look(node.schedule())),
            None => look(&lock(&self.own).schedule),
        }
    }

    fn blocked(&self) -> Vec<Blocked> {
        self.tables.get().map(|tables| tables.blocked(self.now())).unwrap_or_default()
    }

    async fn watch(&self) -> ! {
        let mut known = BTreeSet::new();
        loop {
            tokio::time::sleep(TICK).await;
            self.follow_matrix().unwrap_or_else(|error| tracing::error!("glwp: {error:#}"));
            let blocked = self.blocked();
            for Blocked { source, id, until } in blocked.iter().filter(|it| !known.contains(&(it.id, it.until))) {
                tracing::warn!(
                    "glwp: {source} overuses its guarantee on path {id}, and has no priority there until {until}"
                );
            }
            known = blocked.iter().map(|it| (it.id, it.until)).collect();
        }
    }
}

impl Service for Role {
    fn run(self: Arc<Self>) -> LocalBoxFuture<'static, anyhow::Result<()>> {
        Box::pin(async move {
            let (report, mut failures) = tokio::sync::mpsc::unbounded_channel();
            let duties: [(_, fn(&fulmar_glwp::Service) -> _); 2] = [
                ("glwp-discovery", fulmar_glwp::Service::serve_neighbours),
                ("glwp-relay", fulmar_glwp::Service::serve_hosts),
            ];
            for ((name, serve), service) in duties.into_iter().zip(self.service.iter().cycle().cloned()) {
                let report = report.clone();
                std::thread::Builder::new().name(name.into()).spawn(move || report.send(serve(&service)))?;
            }
            tokio::select! {
                Some(Err(error)) = failures.recv() => Err(error.into()),
                never = self.watch() => never,
            }
        })
    }

    fn equip(&self, settings: &mut Settings, _: UnixTime) {
        let (limits, files) = (self.schedule(Schedule::limits).entries().collect(), lock(&self.files));
        let secrets = files.secrets[..1 + usize::from(settings.keys.previous.is_some())].to_vec();
        settings.glwp = Some(pipeline::Settings { secrets, limits, packet_rate: files.config.packet_rate });
    }

    fn join(self: Arc<Self>, router: &Observed) -> anyhow::Result<()> {
        self.tables.get_or_init(|| Arc::clone(&router.tables));
        Ok(())
    }

    fn status(&self) -> Value {
        let mut status = self.service.as_ref().map_or(json!({}), |service| json!(service.inspect(Node::status)));
        if let Some(service) = &self.service {
            status["packets"] = json!(service.packets());
        }
        let (target, switch) = self.schedule(|schedule| (schedule.target().clone(), schedule.switch()));
        (status["switch"], status["matrix_waits"]) = (json!(switch), json!(target != lock(&self.files).matrix));
        let blocked = self
            .blocked()
            .into_iter()
            .map(|it| json!({"source": it.source, "path": it.id.to_string(), "until": it.until}));
        status["blocked"] = blocked.collect();
        status
    }

    fn metrics(&self) -> Vec<Metric> {
        let blocked = self.blocked().len() as u64;
        let mut metrics =
            vec![Metric::gauge("fulmar_glwp_blocked_flows", "Flows that are blocked for overuse.", blocked)];
        let Some(service) = &self.service else { return metrics };
        let status = service.inspect(Node::status);
        let each = |value: fn(&fulmar_glwp::NeighbourStatus) -> bool| {
            status.neighbours.iter().map(move |it| (vec![("interface", it.interface.to_string())], value(it).into()))
        };
        metrics.extend([
            Metric::gauges("fulmar_glwp_neighbour_ready", "Whether announcements are exchanged.", each(|it| it.ready)),
            Metric::gauges(
                "fulmar_glwp_neighbour_inconsistent",
                "Whether it strays from them.",
                each(|it| it.inconsistent),
            ),
            Metric::gauge("fulmar_glwp_wanted_paths", "Paths on which hosts want a guarantee.", status.wanted as u64),
            Metric::gauge("fulmar_glwp_guarantees", "Paths on which the AS has one.", status.held as u64),
            Metric::counters(
                "fulmar_glwp_messages_total",
                "Messages of discovery.",
                "outcome",
                status.messages.clone(),
            ),
            Metric::counters(
                "fulmar_glwp_packets_total",
                "Hosts' packets to the service.",
                "outcome",
                service.packets(),
            ),
        ]);
        metrics
    }

    fn reload(&self, roles: &Roles) -> anyhow::Result<()> {
        let files = Files::read(router(roles)?)?;
        let fixed = |config: &Config| (config.listen, config.relay(), config.packet_rate);
        let is_same = fixed(&files.config) == fixed(&lock(&self.files).config);
        ensure!(is_same, "a change of glwp.listen, glwp.relay or glwp.packet_rate takes a restart");
        if let Some(service) = &self.service {
            let (site, surroundings) = router(roles)?.glwp_site(keys(roles)?)?;
            service.reload(site, surroundings);
        }
        *lock(&self.files) = files;
        self.follow_matrix()
    }
}
