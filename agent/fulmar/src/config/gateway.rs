//! The gateway role's files.

use std::sync::Arc;

use anyhow::{Context, ensure};
use fulmar_endhost::Guarantees;
use fulmar_endhost::source::{Daemon, DomainKeys, Granted, PathSource, ReservationSource, TrustDomain};
use fulmar_gateway::{Config, Market, Supply};
use fulmar_keys::drkey::KeySource;

use super::Setup;

/// Opens a gateway's sources, and checks that they, and the router on the same host if there is one, fit it.
pub fn supply(config: &Config, whole: &super::Config, router: Option<&Setup>) -> anyhow::Result<Supply> {
    if let Some(router) = router {
        let (ours, its) = (config.listen.isd_as, router.topology.isd_as);
        ensure!(ours == its, "gateway.listen is in {ours}, and this host's router in {its}; they must be in one AS");
        for remote in router.links().iter().filter_map(|link| link.remote) {
            config.check_underlay(remote.ip())?;
        }
    }

    let mut reservations = Vec::<Box<dyn ReservationSource>>::new();
    let mut keys = None::<Arc<dyn KeySource>>;
    let paths: Box<dyn PathSource> = if let Some(file) = &config.network {
        let domain = TrustDomain::load(file).context("gateway.network")?;
        for (name, peer) in &config.peers {
            let known = domain.peers().iter().any(|known| known.isd_as == peer.address.isd_as);
            ensure!(
                known,
                "{} has no route to the peer {name:?} in {}; run `fulmar init` again",
                file.display(),
                peer.address.isd_as
            );
        }
        keys = Some(Arc::new(DomainKeys::new(&domain, config.listen.isd_as)));
        reservations.push(Box::new(domain.clone()));
        Box::new(domain)
    } else {
        if whole.keys.as_ref().is_some_and(|table| table.isd_as.0 == config.listen.isd_as) {
            keys = Some(super::drkeys::source(whole, router)?);
        }
        Box::new(Daemon::new(config.daemon.as_deref().unwrap_or_default(), config.listen.isd_as))
    };
    if let Some(folder) = &config.reservations {
        ensure!(
            folder.is_dir(),
            "gateway.reservations: {} is no folder; make it, and put granted files there",
            folder.display()
        );
        reservations.push(Box::new(Granted::new(folder.clone())));
    }
    let mut supply = Supply::new(paths, reservations);
    if let Some(relay) = config.glwp {
        supply = supply.with_guarantees(Guarantees::new(relay)?);
    }
    match keys {
        Some(keys) => supply = supply.with_keys(keys),
        None => config.check_keyless()?,
    }
    let Some(chain) = &whole.chain else {
        ensure!(!config.buys(), "the gateway is to buy, and there is no [chain]; add one, with its url and keystore");
        return Ok(supply);
    };
    if config.buys() {
        chain.account().context("the gateway's account")?;
    }
    Ok(supply.with_market(Market { chain: chain.clone(), state_dir: whole.agent.state_dir.join("gateway") }))
}
