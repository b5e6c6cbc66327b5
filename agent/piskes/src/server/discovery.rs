//! Finding an AS's key servers by SRV records. The DNS gives only addresses: the certificate is checked as ever.

use std::cmp::Reverse;
use std::error::Error as StdError;
use std::net::SocketAddr;
use std::time::Duration;

use fulmar_keys::drkey::{AsName, KeyUnavailable};
use fulmar_wire::IsdAs;
use futures_util::future::join_all;
use hickory_proto::op::{Message, Query, ResponseCode};
use hickory_proto::rr::{Name, RData, RecordType};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::config::Discovery;
use super::{Error, MAX_SERVERS};

const TIMEOUT: Duration = Duration::from_secs(3);

type Failure = Box<dyn StdError + Send + Sync>;

/// The zone in which ASes publish their key servers.
pub struct Zone {
    name: Name,
    resolver: SocketAddr,
}

impl Zone {
    pub fn new(config: &Discovery) -> Result<Self, Error> {
        let checked = Name::from_ascii(&config.zone).map_err(Failure::from).and_then(|name| {
            let zone = Self { name, resolver: config.resolver };
            zone.name_of(IsdAs(u64::MAX)).map(|_| zone)
        });
        checked.map_err(|problem| Error::Key { key: "discovery.zone".into(), problem: problem.to_string() })
    }

    fn name_of(&self, isd_as: IsdAs) -> Result<Name, Failure> {
        let label = AsName(isd_as).number().map_or_else(|| isd_as.to_string().replace(':', "-"), |n| n.to_string());
        Ok(Name::from_ascii(format!("_piskes._tcp.as{label}"))?.append_domain(&self.name)?)
    }

    /// The AS's key servers, the preferred first. There are none if it publishes none.
    pub async fn servers(&self, isd_as: IsdAs) -> Result<Vec<String>, KeyUnavailable> {
        self.look_up(isd_as).await.map_err(|cause| {
            KeyUnavailable::Unreachable(format!("the name server {} did not name any: {cause}", self.resolver))
        })
    }

    async fn look_up(&self, isd_as: IsdAs) -> Result<Vec<String>, Failure> {
        let records = self.ask(self.name_of(isd_as)?, RecordType::SRV).await?.into_iter();
        let mut targets: Vec<_> = records
            .filter_map(|data| match data {
                RData::SRV(srv) if !srv.target.is_root() => Some(srv),
                _ => None,
            })
            .collect();
        // Within a priority, each comes first in proportion to its weight.
        targets.sort_by_cached_key(|srv| {
            let draw = rand::random::<f64>().powf(1.0 / (f64::from(srv.weight) + 0.01));
            (srv.priority, Reverse(draw.to_bits()))
        });
        let questions =
            targets.iter().take(MAX_SERVERS).flat_map(|srv| [(srv, RecordType::A), (srv, RecordType::AAAA)]);
        let answers = questions.map(|(srv, kind)| async move { (srv.port, self.ask(srv.target.clone(), kind).await) });
        let (mut servers, mut failure) = (Vec::new(), None);
        for (port, answer) in join_all(answers).await {
            let addresses = answer.map_err(|error| failure = Some(error)).into_iter().flatten();
            servers.extend(addresses.filter_map(|data| Some(SocketAddr::new(data.ip_addr()?, port).to_string())));
        }
        servers.truncate(MAX_SERVERS);
        failure.filter(|_| servers.is_empty()).map_or(Ok(servers), Err)
    }

    /// Over TCP, where no answer is truncated or forged from off the path.
    async fn ask(&self, name: Name, kind: RecordType) -> Result<Vec<RData>, Failure> {
        let mut query = Message::query();
        query.add_query(Query::query(name, kind)).metadata.recursion_desired = true;
        let bytes = query.to_vec()?;
        let exchange = async {
            let mut stream = TcpStream::connect(self.resolver).await?;
            stream.write_all(&[&(bytes.len() as u16).to_be_bytes()[..], &bytes].concat()).await?;
            let mut answer = vec![0; stream.read_u16().await?.into()];
            stream.read_exact(&mut answer).await.map(|_| answer)
        };
        let answer = Message::from_vec(&tokio::time::timeout(TIMEOUT, exchange).await??)?;
        match answer.metadata.response_code {
            ResponseCode::NoError | ResponseCode::NXDomain => {
                Ok(answer.answers.into_iter().map(|it| it.data).collect())
            }
            code => Err(format!("it answered {code}").into()),
        }
    }
}
