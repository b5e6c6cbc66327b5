//! Telling the packets to and from the ledger, on which renewals depend.

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use etherparse::IpNumber;
use tonic::transport::Uri;

use crate::ip::Summary;

const LOOKUP_INTERVAL: Duration = Duration::from_secs(30);
/// A connection outlasts the address under which it was made, so earlier addresses are remembered.
const MAX_ADDRESSES: usize = 16;

/// The addresses of the ledger, newest first.
#[derive(Default)]
pub struct Ledger(ArcSwap<Vec<SocketAddr>>);

impl Ledger {
    pub fn is_party_to(&self, packet: &Summary) -> bool {
        let Some([from, to]) = packet.ports.filter(|_| packet.protocol == IpNumber::TCP) else { return false };
        let ends = [SocketAddr::new(packet.source, from), SocketAddr::new(packet.destination, to)];
        self.0.load().iter().any(|address| ends.contains(address))
    }

    /// Looks up the host of `url` again and again. While that fails, what it found before stands.
    pub fn follow(&self, url: &str) -> ! {
        loop {
            let mut addresses = resolve(url).unwrap_or_default();
            let earlier = Vec::from_iter(self.0.load().iter().copied().filter(|known| !addresses.contains(known)));
            addresses.extend(earlier);
            addresses.truncate(MAX_ADDRESSES);
            self.0.store(Arc::new(addresses));
            std::thread::sleep(LOOKUP_INTERVAL);
        }
    }
}

fn resolve(url: &str) -> Option<Vec<SocketAddr>> {
    let url: Uri = url.parse().ok()?;
    let port = url.port_u16().unwrap_or(if url.scheme_str() == Some("https") { 443 } else { 80 });
    Some(format!("{}:{port}", url.host()?).to_socket_addrs().ok()?.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_tcp_to_and_from_its_port_is_the_ledgers() {
        assert_eq!(resolve("https://[fd02::1]"), Some(vec!["[fd02::1]:443".parse().unwrap()]));
        let ledger = Ledger(ArcSwap::from_pointee(resolve("http://192.168.2.1:9000").unwrap()));
        let (here, there) = ("192.168.1.1".parse().unwrap(), "192.168.2.1".parse().unwrap());
        let packet = |source, destination, protocol, ports| {
            ledger.is_party_to(&Summary { source, destination, protocol, dscp: 0, ports: Some(ports) })
        };
        assert!(packet(here, there, IpNumber::TCP, [40_000, 9000]));
        assert!(packet(there, here, IpNumber::TCP, [9000, 40_000]));
        assert!(!packet(here, there, IpNumber::TCP, [9000, 40_000]));
        assert!(!packet(here, there, IpNumber::UDP, [40_000, 9000]));
    }
}
