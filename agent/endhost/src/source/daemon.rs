//! Paths from upstream's SCION daemon, over its gRPC API.

use std::cmp::Reverse;
use std::iter;
use std::time::Duration;

use fulmar_wire::{ForwardingPath, IsdAs, UnixTime};
use tonic::client::Grpc;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::transport::Endpoint;
use tonic_prost::ProstCodec;

use super::{PathSource, SourceError};
use crate::Path;

const METHOD: &str = "/proto.daemon.v1.DaemonService/Paths";
/// For connecting and asking together.
const TIMEOUT: Duration = Duration::from_secs(3);
/// The most paths that are handed on. A meshed core has hundreds, and a sender probes each.
const MAX_PATHS: usize = 64;

/// The daemon gave no paths.
#[derive(Debug, thiserror::Error)]
#[error("the SCION daemon at {address} gave no path to {to}: {cause}")]
struct DaemonError {
    address: String,
    to: IsdAs,
    cause: String,
}

/// The SCION daemon of this host's AS.
///
/// Each call has a connection of its own, so the daemon may start later than its client and restart at any time.
/// Calls block, and must not be made from an asynchronous task.
#[derive(Clone, Debug)]
pub struct Daemon {
    address: String,
    local: IsdAs,
}

impl Daemon {
    /// The daemon that listens on `address`, like `127.0.0.1:30255`, and serves the AS `local`.
    pub fn new(address: &str, local: IsdAs) -> Self {
        Self { address: address.to_owned(), local }
    }

    fn ask(&self, to: IsdAs, now: UnixTime) -> Result<Vec<Path>, SourceError> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let answer = runtime.block_on(async { tokio::time::timeout(TIMEOUT, self.fetch(to, now)).await });
        // A name lookup cannot be cancelled, and must not be waited for.
        runtime.shutdown_background();
        answer.map_err(|_| format!("it did not answer within {TIMEOUT:?}"))?
    }

    async fn fetch(&self, to: IsdAs, now: UnixTime) -> Result<Vec<Path>, SourceError> {
        let mut client = Grpc::new(Endpoint::from_shared(format!("http://{}", self.address))?.connect().await?);
        // The daemon remembers for minutes that it found nothing, unless it is told to look again.
        for refresh in [false, true] {
            let request = proto::PathsRequest { source: self.local.0, destination: to.0, refresh };
            client.ready().await?;
            let call = client.unary(tonic::Request::new(request), PathAndQuery::from_static(METHOD), ProstCodec::new());
            let answer: proto::PathsResponse = call.await.map_err(|status| status.message().to_owned())?.into_inner();
            let paths = usable(answer.paths, (self.local, to), now);
            if !paths.is_empty() {
                return Ok(paths);
            }
        }
        Err("it knows none; check with `scion showpaths`".into())
    }
}

impl PathSource for Daemon {
    fn paths(&mut self, to: IsdAs, now: UnixTime) -> Result<Vec<Path>, SourceError> {
        self.ask(to, now).map_err(|error| {
            // The outer layers of a transport error say only that it is one.
            let innermost = iter::successors(error.source(), |cause| cause.source()).last();
            let cause = innermost.map_or_else(|| error.to_string(), ToString::to_string);
            DaemonError { address: self.address.clone(), to, cause }.into()
        })
    }
}

/// The freshest path of each route, shortest route first, in an order that does not depend on the daemon's.
fn usable(offered: Vec<proto::Path>, ends: (IsdAs, IsdAs), now: UnixTime) -> Vec<Path> {
    let decoded = offered.into_iter().filter_map(|path| {
        decode(path).inspect_err(|error| tracing::warn!("passing over a path from the SCION daemon: {error}")).ok()
    });
    let mut paths: Vec<_> = decoded
        .filter(|path| (path.source(), path.destination()) == ends && path.forwarding().expiry() > now)
        .collect();
    paths.sort_by_cached_key(|path| {
        let exits = Vec::from_iter(path.ases().iter().map(|hop| hop.egress));
        (exits.len(), exits, Reverse(path.forwarding().expiry()))
    });
    paths.dedup_by(|later, first| later.ases() == first.ases());
    paths.truncate(MAX_PATHS);
    paths
}

fn decode(path: proto::Path) -> Result<Path, SourceError> {
    let next_hop = path.interface.and_then(|interface| interface.underlay).ok_or("it has no first router")?;
    let mut ases = Vec::from_iter(path.interfaces.iter().map(|interface| IsdAs(interface.isd_as)));
    // A transit AS is listed once for each of its two interfaces.
    ases.dedup();
    let mtu = path.mtu.try_into().unwrap_or(u16::MAX);
    Ok(Path::new(ForwardingPath::decode_standard(&path.raw)?, &ases, next_hop.address.parse()?, mtu)?)
}

/// The fields of upstream's `proto/daemon/v1/daemon.proto` that a sender needs.
mod proto {
    #[derive(prost::Message)]
    pub struct PathsRequest {
        #[prost(uint64, tag = "1")]
        pub source: u64,
        #[prost(uint64, tag = "2")]
        pub destination: u64,
        #[prost(bool, tag = "3")]
        pub refresh: bool,
    }

    #[derive(prost::Message)]
    pub struct PathsResponse {
        #[prost(message, repeated, tag = "1")]
        pub paths: Vec<Path>,
    }

    #[derive(prost::Message)]
    pub struct Path {
        #[prost(bytes, tag = "1")]
        pub raw: Vec<u8>,
        #[prost(message, optional, tag = "2")]
        pub interface: Option<Interface>,
        #[prost(message, repeated, tag = "3")]
        pub interfaces: Vec<PathInterface>,
        #[prost(uint32, tag = "4")]
        pub mtu: u32,
    }

    #[derive(prost::Message)]
    pub struct Interface {
        #[prost(message, optional, tag = "1")]
        pub underlay: Option<Underlay>,
    }

    #[derive(prost::Message)]
    pub struct Underlay {
        #[prost(string, tag = "1")]
        pub address: String,
    }

    #[derive(prost::Message)]
    pub struct PathInterface {
        #[prost(uint64, tag = "1")]
        pub isd_as: u64,
    }
}

#[cfg(test)]
mod tests {
    use fulmar_wire::{HopKey, InterfaceId, Segment};

    use super::*;

    const ENDS: (IsdAs, IsdAs) = (IsdAs(1), IsdAs(9));
    const NOW: u32 = 1_800_000_000;

    /// A path down through `ases`, each of which leaves by the interface that is numbered like the next.
    fn offer(ases: &[u16], age: u32) -> proto::Path {
        let padded = [&[0], ases, &[0]].concat();
        let segment = padded.windows(3).fold(Segment::new(NOW - age, 0), |segment, at| {
            segment.extend(IsdAs(at[1].into()), &HopKey::from_bytes([1; 16]), InterfaceId(at[0]), InterfaceId(at[2]))
        });
        proto::Path {
            raw: ForwardingPath::combine([segment.down()]).unwrap().to_bytes().unwrap(),
            interface: Some(proto::Interface { underlay: Some(proto::Underlay { address: "[::1]:30042".into() }) }),
            interfaces: ases.windows(2).flatten().map(|&n| proto::PathInterface { isd_as: n.into() }).collect(),
            mtu: 1400,
        }
    }

    #[test]
    fn only_the_freshest_sound_path_of_each_route_is_kept() {
        let offered = vec![
            offer(&[1, 3, 9], 0),
            offer(&[1, 2, 9], 500),
            offer(&[1, 2, 9], 100),
            offer(&[1, 9], 700),
            offer(&[1, 4, 9], 7 * 3600),
            offer(&[1, 8], 0),
            proto::Path { raw: vec![0xff; 9], ..offer(&[1, 5, 9], 0) },
            proto::Path { interface: None, ..offer(&[1, 6, 9], 0) },
        ];
        let kept = usable(offered, ENDS, UnixTime::from_secs(NOW.into()));
        let kept =
            kept.iter().map(|path| (path.ases()[1].isd_as.0, NOW - path.forwarding().segments[0].info.timestamp));
        assert_eq!(Vec::from_iter(kept), [(9, 700), (2, 100), (3, 0)]);
    }
}
