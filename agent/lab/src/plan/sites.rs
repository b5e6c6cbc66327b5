//! The routes between gateways, and their standing reservations: how large, under which ResID, and whether they fit.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fulmar_endhost::source::{self, DomainAs, PeerAs, Route, TrustDomain};
use fulmar_hummingbird::{Capacities, GrantError, Standing};
use fulmar_keys::{MasterKeys, SecretSchedule};
use fulmar_wire::spao::Spao;
use fulmar_wire::{Bandwidth, BandwidthCode, BandwidthEncoding, HostAddr, InterfaceId, IsdAs, ResId, tunnel};
use serde::{Deserialize, Serialize};
use toml::Table;

use super::{Error, Plan, PlannedRoute};
use crate::network::{Gateway, Name, StandingReservation};

/// Every ordered pair of ASes that has had a standing reservation, oldest first. A pair's place gives its ResID.
///
/// None is ever removed: a gateway that still has its old bundle would share a policer with the ResID's next owner.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ResIds(Vec<(IsdAs, IsdAs)>);

/// One direction of a standing reservation.
#[derive(Debug, Serialize)]
pub struct Reserved {
    /// The gateway that sends on it.
    pub from: Name,
    /// Its peer.
    pub to: Name,
    /// Its ResID in every AS.
    pub res_id: ResId,
    /// The rate of the IP packets that it carries.
    pub bandwidth: Bandwidth,
    /// Their usual length.
    pub packet_size: u16,
    /// What that takes of a link, with every header and the probes.
    pub on_the_wire: Bandwidth,
    /// On how many routes it is held.
    pub routes: usize,
}

/// What the gateways of a plan may reach and send.
#[derive(Debug, Default)]
pub struct Sites {
    /// By the position of the AS. Empty if there is no gateway.
    ases: Vec<Terms>,
    /// By the position of the gateway's AS.
    peers: BTreeMap<usize, Vec<PeerAs>>,
    reserved: Vec<Reserved>,
}

/// On what terms an AS reserves.
#[derive(Debug)]
struct Terms {
    isd_as: IsdAs,
    schedule: SecretSchedule,
    encoding: BandwidthEncoding,
    capacities: Capacities,
}

/// The part of a router's configuration that those follow from.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    hummingbird: Hummingbird,
    links: BTreeMap<String, LinkSettings>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Hummingbird {
    #[serde(with = "humantime_serde")]
    secret_period: Option<Duration>,
    bandwidth_encoding: BandwidthEncoding,
}

#[derive(Deserialize)]
struct LinkSettings {
    rate: Option<Bandwidth>,
    reservable: Option<f64>,
}

impl ResIds {
    fn of(&mut self, pair: (IsdAs, IsdAs)) -> ResId {
        let place = self.0.iter().position(|&known| known == pair).unwrap_or_else(|| {
            self.0.push(pair);
            self.0.len() - 1
        });
        ResId::try_from(Standing::FIRST_ID + place as u32).expect("the file that holds them is too small for more")
    }
}

impl Plan {
    /// Finds the routes between the gateways, and fits the standing reservations on them in the order of the file.
    pub fn sites(&self, ids: &mut ResIds) -> Result<Sites, Error> {
        let (ases, gateways) = (self.network.ases(), self.network.gateways());
        if gateways.is_empty() {
            return Ok(Sites::default());
        }
        let terms = (0..ases.len()).map(|as_index| self.terms(as_index));
        let mut sites = Sites { ases: terms.collect::<Result<_, _>>()?, ..Sites::default() };
        let routes = Vec::from_iter(gateways.iter().map(|gateway| self.routes(gateway.as_index)));
        for (gateway, routes) in gateways.iter().zip(&routes) {
            let reachable = gateways.iter().filter(|peer| !routes[peer.as_index].is_empty());
            let peers = Vec::from_iter(reachable.map(|peer| PeerAs {
                isd_as: ases[peer.as_index].isd_as,
                routes: routes[peer.as_index].iter().map(|route| route.recipe.clone()).collect(),
                standing: Vec::new(),
            }));
            if peers.is_empty() {
                return Err(Error::NoPeer(gateway.node.clone()));
            }
            sites.peers.insert(gateway.as_index, peers);
        }
        for wanted in self.network.reservations() {
            let [first, second] = wanted.between;
            for (from, to) in [(first, second), (second, first)] {
                let ends = [&gateways[from], &gateways[to]];
                self.reserve(&mut sites, ids, wanted, ends, &routes[from][gateways[to].as_index])?;
            }
        }
        Ok(sites)
    }

    fn terms(&self, as_index: usize) -> Result<Terms, Error> {
        let this = &self.network.ases()[as_index];
        let wrong = |cause: String| Error::Settings { as_name: this.name.clone(), cause };
        let Settings { hummingbird, links } = Table::try_into(self.as_settings(as_index))
            .map_err(|error| wrong(error.to_string().trim().replace('\n', " ")))?;
        let limits = links.iter().filter_map(|(id, LinkSettings { rate, reservable })| {
            Some((id.parse().ok()?, (*rate)?.scaled(reservable.unwrap_or(Capacities::DEFAULT_RESERVABLE))))
        });
        let routers = self.routers().filter(|router| router.as_index == as_index).flat_map(|router| {
            self.crossings(router).map(|crossing| (crossing.near.interface, router.internal_address()))
        });
        Ok(Terms {
            isd_as: this.isd_as,
            schedule: SecretSchedule::new(hummingbird.secret_period).map_err(|error| wrong(error.to_string()))?,
            encoding: hummingbird.bandwidth_encoding,
            capacities: limits.collect::<Capacities>().with_routers(routers),
        })
    }

    /// Reserves one direction in every AS of `routes`.
    fn reserve(
        &self,
        sites: &mut Sites,
        ids: &mut ResIds,
        wanted: &StandingReservation,
        ends: [&Gateway; 2],
        routes: &[PlannedRoute<'_>],
    ) -> Result<(), Error> {
        let [first, second] = ends.map(|gateway| gateway.node.clone());
        let [from, to] = ends.map(|gateway| self.gateway_address(gateway));
        let hosts = HostAddr::from(from.ip).encoded_len() + HostAddr::from(to.ip).encoded_len();
        let Some(header_len) = routes.iter().map(|route| hosts + header_len(&route.recipe) + Spao::EXTENSION_LEN).max()
        else {
            return Err(Error::NoRoute(first, second));
        };
        let &StandingReservation { bandwidth, packet_size, .. } = wanted;
        let exact = tunnel::reserved_rate(bandwidth, packet_size.into(), header_len);
        let on_the_wire = Bandwidth::from_kbps(exact.bps().div_ceil(1000));
        let res_id = ids.of((from.isd_as, to.isd_as));

        let mut standing = Vec::new();
        for (as_index, crossings) in crossings(routes) {
            let Terms { isd_as, encoding, capacities, .. } = &mut sites.ases[as_index];
            let rounded = encoding.code_at_least(on_the_wire).map(|code| encoding.decode(code));
            let held =
                rounded.ok_or(GrantError::Bandwidth(encoding.decode(BandwidthCode::MAX))).and_then(|bandwidth| {
                    capacities.add_standing(Standing { from: from.isd_as, to: to.isd_as, res_id, bandwidth, crossings })
                });
            let as_name = self.network.ases()[as_index].name.clone();
            match held {
                Ok(()) => standing.push(source::Standing { isd_as: *isd_as, res_id, bandwidth: on_the_wire }),
                Err(GrantError::NoRate(id)) => {
                    return Err(Error::NoRate { first, second, end: format!("{as_name}#{id}") });
                }
                Err(cause) => return Err(Error::TooLarge { first, second, as_name, cause: cause.into() }),
            }
        }
        let mut peers = sites.peers.get_mut(&ends[0].as_index).into_iter().flatten();
        peers.find(|peer| peer.isd_as == to.isd_as).expect("a gateway with a route is a peer").standing = standing;
        let routes = routes.len();
        sites.reserved.push(Reserved { from: first, to: second, res_id, bandwidth, packet_size, on_the_wire, routes });
        Ok(())
    }
}

impl Sites {
    /// Each direction of each standing reservation.
    pub fn into_reserved(self) -> Vec<Reserved> {
        self.reserved
    }

    /// What the standing reservations hold in an AS.
    pub fn standing(&self, as_index: usize) -> &[Standing] {
        self.ases.get(as_index).map_or(&[], |terms| terms.capacities.standing())
    }

    /// What a gateway mints its paths and reservations from. `keys` has those of each AS, by position.
    pub fn trust_domain(&self, gateway: &Gateway, keys: &[MasterKeys]) -> Result<TrustDomain, Error> {
        let ases = self.ases.iter().zip(keys).map(|(&Terms { isd_as, schedule, encoding, .. }, keys)| DomainAs {
            isd_as,
            master: keys.master0.clone(),
            schedule,
            encoding,
        });
        Ok(TrustDomain::new(ases.collect(), self.peers(gateway).to_vec())?)
    }

    pub(super) fn peers(&self, gateway: &Gateway) -> &[PeerAs] {
        self.peers.get(&gateway.as_index).map_or(&[], Vec::as_slice)
    }
}

/// The ingress and egress of every route in each AS, by the AS's position.
fn crossings(routes: &[PlannedRoute<'_>]) -> BTreeMap<usize, BTreeSet<(InterfaceId, InterfaceId)>> {
    let mut crossings = BTreeMap::<_, BTreeSet<_>>::new();
    for PlannedRoute { links, .. } in routes {
        let mut ingress = InterfaceId::INTERNAL;
        for link in links {
            crossings.entry(link.near.as_index).or_default().insert((ingress, link.near.interface));
            ingress = link.far.interface;
        }
        if let Some(last) = links.last() {
            crossings.entry(last.far.as_index).or_default().insert((ingress, InterfaceId::INTERNAL));
        }
    }
    crossings
}

/// The SCION header of a packet with a flyover in every AS of a route, less its two host addresses.
fn header_len(route: &Route) -> usize {
    use fulmar_wire::{COMMON_HEADER_LEN, Flyover, HopField, InfoField};
    const HUMMINGBIRD_META_LEN: usize = 12;
    let legs = route.legs.iter().map(|leg| InfoField::LEN + leg.beacon.len() * HopField::LEN);
    COMMON_HEADER_LEN
        + 2 * size_of::<IsdAs>()
        + HUMMINGBIRD_META_LEN
        + legs.sum::<usize>()
        + route.ases().len() * Flyover::LEN
}
