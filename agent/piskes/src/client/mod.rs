//! The source of DRKeys that `[keys]` describes: a master key, the AS's key servers, or upstream's services.

mod cache;
mod config;
mod fetcher;
mod servers;
mod store;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

pub use cache::{Cache, Found, MAX_KEYS, fetch_offset};
pub use config::{ConfigError, KeysConfig, is_host_and_port};
use fulmar_keys::drkey::{
    Epoch, Fetch, Key, KeyId, KeyKind, KeySource, KeyUnavailable, Master, Protocol, SourceStatus,
};
use fulmar_keys::{KeyError, load_master_key};
use fulmar_wire::drkey::HostKey;
use fulmar_wire::{ClockOffset, IsdAs};
use tokio::sync::mpsc;

use self::fetcher::Fetcher;
use self::servers::Servers;
use crate::trust::TrustError;

/// A source of keys could not be opened.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// The table is wrong.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The master key cannot be read.
    #[error(transparent)]
    Master(#[from] KeyError),
    /// A certificate or its key cannot be used.
    #[error(transparent)]
    Trust(#[from] TrustError),
    /// The system gave no thread.
    #[error("cannot start the thread that fetches keys: {0}")]
    Thread(#[from] std::io::Error),
}

/// Opens the source that `config` describes, which keeps fetched keys in `state_dir` if there is one. Until it is
/// asked for a key it writes nothing and contacts nobody.
pub fn open(
    config: &KeysConfig,
    state_dir: Option<&Path>,
    offset: ClockOffset,
) -> Result<Arc<dyn KeySource>, OpenError> {
    config.validate()?;
    let local = config.isd_as.0;
    let master = match config.master.as_deref().map(load_master_key).transpose()?.map(|key| Master::new(local, key)) {
        Some(master) if config.addresses().next().is_none() => return Ok(Arc::new(master)),
        master => master,
    };
    let (mut cache, file) = (Cache::new(local), state_dir.map(|folder| store::path(folder, local)));
    file.iter().for_each(|file| store::restore(file, &mut cache));
    let (fetcher, queue) = Fetcher::start(Servers::load(config, offset)?, cache, file, offset)?;
    let may_be_delegate = config.certificate.is_some() || config.control_service.is_some();
    Ok(Arc::new(Client { local, master, may_be_delegate, nat: config.nat, fetcher, queue }))
}

struct Client {
    local: IsdAs,
    master: Option<Master>,
    /// Whether it is worth asking for a secret value in place of a host's key.
    may_be_delegate: bool,
    nat: bool,
    fetcher: Arc<Fetcher>,
    queue: mpsc::UnboundedSender<KeyId>,
}

impl Client {
    /// The keys from which `id` can be had, best first. Where one key serves for many it is preferred, so that
    /// packets from new hosts cause no fetches.
    fn roots(&self, id: &KeyId) -> [Option<KeyId>; 2] {
        let shared = |kind| KeyId { protocol: id.protocol.hierarchy(), epoch: id.epoch, kind };
        let secret = shared(KeyKind::SecretValue);
        let delegated = self.may_be_delegate && secret.protocol != Protocol::GENERIC;
        let own = |kind| [delegated.then_some(secret), Some(KeyId { kind, ..*id })];
        match id.kind {
            KeyKind::SecretValue | KeyKind::Level1 { .. } => [Some(shared(id.kind)), None],
            // No host of ours is a party to these two, so they take a delegation.
            KeyKind::AsHost { dst, .. } if dst != self.local => [Some(secret), None],
            KeyKind::HostAs { src, dst, .. } if src != self.local => [Some(shared(KeyKind::Level1 { src, dst })), None],
            KeyKind::AsHost { src, .. } | KeyKind::HostHost { src, .. } if src != self.local => [Some(*id), None],
            // Behind a NAT, only the server knows which address a host's key is for.
            _ if self.nat => [Some(*id), None],
            KeyKind::AsHost { .. } | KeyKind::HostAs { .. } => own(id.kind),
            // Within one AS either host may be this one, and only the source may have the host-AS key.
            KeyKind::HostHost { dst, .. } if dst == self.local => own(id.kind),
            KeyKind::HostHost { src, dst, src_host, .. } => own(KeyKind::HostAs { src, dst, src_host }),
        }
    }

    /// The key, or why there is none and whether a fetch that could change that is under way.
    fn try_get(&self, id: &KeyId) -> Result<Key, (KeyUnavailable, bool)> {
        let (src, dst) = id.kind.ases().unwrap_or((self.local, self.local));
        if let Some(master) = self.master.as_ref().filter(|_| src == self.local) {
            return master.get(id).map_err(|problem| (problem, false));
        }
        let now = self.fetcher.now();
        let current = Epoch::at(now);
        let refuse = |problem: String| Err((KeyUnavailable::Refused(problem), false));
        if src != self.local && dst != self.local {
            return refuse(format!("neither of its ASes is {}, where this host is", self.local));
        } else if ![current, current.next(), current.previous()].contains(&id.epoch) {
            return refuse("only keys of the previous, current and next epoch are fetched".into());
        }
        let mut missing = None;
        for root in self.roots(id).into_iter().flatten() {
            // A later root is fetched only once the one before it has been refused.
            let is_needed = matches!(missing, None | Some((KeyUnavailable::Refused(_), _)));
            let mut found = self.fetcher.cache().look_up(&root, now);
            if is_needed && found.is_due {
                let mut cache = self.fetcher.cache_mut();
                if cache.begin(root, now) && self.queue.send(root).is_err() {
                    cache.finish(&root, Err(KeyUnavailable::Unreachable("the fetching thread has ended".into())), now);
                }
                found = cache.look_up(&root, now);
            }
            match found.key {
                Ok(key) => return Ok(derive(id, root.kind, key)),
                Err(problem) if is_needed => missing = Some((problem, found.under_way)),
                Err(_) => {}
            }
        }
        Err(missing.unwrap_or((KeyUnavailable::Pending, false)))
    }
}

/// The key `id`, given `key` of the kind `root`, which is it or lies above it.
fn derive(id: &KeyId, root: KeyKind, key: Key) -> Key {
    match (root, id.kind) {
        (KeyKind::SecretValue, _) => id.derive_from_secret(&key.into()),
        (KeyKind::Level1 { .. }, _) => id.derive_from_level1(&key.clone().into()).unwrap_or(key),
        (KeyKind::HostAs { .. }, KeyKind::HostHost { dst_host, .. }) => {
            (&HostKey::from(key).host_host(dst_host)).into()
        }
        _ => key,
    }
}

impl KeySource for Client {
    fn local_as(&self) -> IsdAs {
        self.local
    }

    fn get(&self, id: &KeyId) -> Result<Key, KeyUnavailable> {
        self.try_get(id).map_err(|(problem, _)| problem)
    }

    fn fetch<'a>(&'a self, id: &KeyId) -> Fetch<'a> {
        let id = *id;
        Box::pin(async move {
            loop {
                let finished = self.fetcher.finished.notified();
                match self.try_get(&id) {
                    Err((_, true)) => finished.await,
                    Err((KeyUnavailable::Pending, false)) => {
                        return Err(KeyUnavailable::Unreachable("too many keys are held or being fetched".into()));
                    }
                    outcome => return outcome.map_err(|(problem, _)| problem),
                }
            }
        })
    }

    fn status(&self) -> SourceStatus {
        let cache = self.fetcher.cache();
        SourceStatus {
            master: self.master.is_some(),
            servers: self.fetcher.servers.status(),
            cached: cache.keys().count(),
            fetched: cache.fetched,
            failed: cache.failed,
        }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("local", &self.local).finish_non_exhaustive()
    }
}
