//! From the admin's lists to the program's rules, in which the longest prefix alone decides.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use fulmar_dataplane::guard::{Rate, Rule, Service, Unsigned};
use ipnet::IpNet;

use super::config::{Config, Policy, ServiceConfig, is_host};
use super::names::{Asn, Listen, Prefix, Source};

const DNS_PORT: u16 = 53;

impl Config {
    /// The program's services: one for each place where a service listens. `has_proxy` says where the DNS proxy does.
    pub fn rules(&self, has_proxy: impl Fn(SocketAddr) -> bool) -> Vec<Service> {
        let mut services = Vec::new();
        for service in self.services.values() {
            let (sources, (ases, other_ases)) = (self.prefix_rules(service), self.as_rules(service));
            services.extend(service.listen.iter().map(|&Listen { addresses, port }| Service {
                addresses,
                port,
                unsigned: match service.unsigned {
                    Policy::Pass => Unsigned::Pass,
                    Policy::Drop => Unsigned::Drop,
                    Policy::Limit => Unsigned::Limit {
                        per_prefix: Rate::per_second(service.prefix_rate),
                        in_all: Rate::per_second(service.unsigned_rate),
                    },
                },
                exempt: service.allow.iter().map(|prefix| prefix.0).collect(),
                report_only: self.report_only || service.report_only,
                require_covered: service.cover_payload,
                sign_replies: service.sign_replies,
                dns: service.dns.unwrap_or(port == DNS_PORT),
                dns_proxy: is_host(addresses) && has_proxy(SocketAddr::new(addresses.addr(), port)),
                sources: sources.clone(),
                ases: ases.clone(),
                other_ases,
            }));
        }
        services
    }

    /// A block wins over a longer prefix that is admitted, and a rate admits nobody.
    fn prefix_rules(&self, service: &ServiceConfig) -> Vec<(IpNet, Rule)> {
        let (blocked, admitted) = (prefixes(self.block.iter().chain(&service.block)), prefixes(&service.admit));
        let mut listed: BTreeSet<_> = self.prefix_rates.keys().map(|prefix| prefix.0).collect();
        listed.extend(blocked.iter().chain(&admitted));
        if !admitted.is_empty() {
            listed.extend([IpNet::V4(Default::default()), IpNet::V6(Default::default())]);
        }
        let rule = |net: IpNet| {
            let mut covering = std::iter::successors(Some(net), IpNet::supernet);
            let is_in = |set: &BTreeSet<IpNet>| covering.clone().any(|net| set.contains(&net));
            if is_in(&blocked) || !(admitted.is_empty() || is_in(&admitted)) {
                return Rule::Block;
            }
            limit(covering.find_map(|net| self.prefix_rates.get(&Prefix(net)).copied()))
        };
        listed.into_iter().map(|net| (net, rule(net))).collect()
    }

    fn as_rules(&self, service: &ServiceConfig) -> (Vec<(u32, Rule)>, Rule) {
        let (blocked, admitted) = (ases(self.block.iter().chain(&service.block)), ases(&service.admit));
        let listed: BTreeSet<_> = blocked.iter().chain(&admitted).chain(self.as_rates.keys()).collect();
        let rule = |asn| match blocked.contains(asn) || !(admitted.is_empty() || admitted.contains(asn)) {
            true => Rule::Block,
            false => limit(self.as_rates.get(asn).copied().or(self.as_rate)),
        };
        let others = if admitted.is_empty() { limit(self.as_rate) } else { Rule::Block };
        (listed.into_iter().map(|asn| (asn.0, rule(asn))).collect(), others)
    }
}

fn limit(rate: Option<u32>) -> Rule {
    rate.map_or(Rule::Admit, |rate| Rule::Limit(Rate::per_second(rate)))
}

fn prefixes<'a>(sources: impl IntoIterator<Item = &'a Source>) -> BTreeSet<IpNet> {
    sources.into_iter().filter_map(|&it| if let Source::Prefix(prefix) = it { Some(prefix.0) } else { None }).collect()
}

fn ases<'a>(sources: impl IntoIterator<Item = &'a Source>) -> BTreeSet<Asn> {
    sources.into_iter().filter_map(|&it| if let Source::As(asn) = it { Some(asn) } else { None }).collect()
}
