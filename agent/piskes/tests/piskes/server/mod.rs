//! The key server: its rules alone, and whole servers on loopback.

mod access;
mod exchange;
mod limits;
mod trust;

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use fulmar_keys::drkey::{Epoch, Key, KeyId, KeySource, Master, Protocol};
use fulmar_keys::pki::{ALWAYS, Validity};
use fulmar_piskes::proto::{KeyRequest, KeyResponse, Method};
use fulmar_piskes::server::{Config, Error, KeyServer, Policy};
use fulmar_piskes::trust::{Authority, Connector, Fingerprint, PrivateKey};
use fulmar_wire::{ClockOffset, IsdAs, MasterKey, UnixTime};
use tempfile::TempDir;
use tonic::codegen::http::uri::PathAndQuery;

const A: IsdAs = IsdAs(64496);
const B: IsdAs = IsdAs(64497);
const C: IsdAs = IsdAs(64498);
const NOON: UnixTime = UnixTime::from_secs(1_800_014_400);
const TODAY: Epoch = Epoch::at(NOON);
const DAY: Duration = Duration::from_secs(86_400);

/// An AS's folder, with an authority and the certificate `server`.
struct Site {
    isd_as: IsdAs,
    folder: TempDir,
    authority: Authority,
    /// What its servers' clocks show when they start.
    time: UnixTime,
}

impl Site {
    fn new(isd_as: IsdAs) -> Self {
        let authority = Authority::new(isd_as, PrivateKey::generate().unwrap());
        let site = Self { isd_as, folder: TempDir::new().unwrap(), authority, time: NOON };
        fs::write(site.path("ca.pem"), site.authority.certificate(&ALWAYS).unwrap()).unwrap();
        site.certify("server", |key| site.authority.server(key, &ALWAYS).unwrap());
        site
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes NAME.key and NAME.pem, and gives the certificate's fingerprint.
    fn certify(&self, name: &str, issue: impl Fn(&PrivateKey) -> String) -> Fingerprint {
        let key = PrivateKey::generate().unwrap();
        key.save(&self.path(&format!("{name}.key"))).unwrap();
        let certificate = issue(&key);
        fs::write(self.path(&format!("{name}.pem")), &certificate).unwrap();
        Fingerprint::of_pem(&certificate).unwrap()
    }

    /// Gives the client's entry, to which its grants can be added.
    fn enrol(&self, name: &str, validity: &Validity) -> String {
        let fingerprint = self.certify(name, |key| self.authority.client(name, key, validity).unwrap());
        format!("[[client]]\nname = '{name}'\nfingerprint = '{fingerprint}'\n")
    }

    /// The entry with which another AS trusts this one.
    fn entry(&self, servers: &[String]) -> String {
        format!("[[peer]]\nas = '{}'\nca = {:?}\nservers = {servers:?}\n", self.isd_as, self.path("ca.pem"))
    }

    fn master(&self) -> MasterKey {
        MasterKey::new(self.isd_as.0.to_be_bytes().repeat(2))
    }

    fn derive(&self, id: &KeyId) -> [u8; 16] {
        *Master::new(self.isd_as, self.master()).get(id).unwrap().expose()
    }

    fn offset(&self) -> ClockOffset {
        ClockOffset::from_nanos(self.time.as_nanos() as i64 - UnixTime::from(SystemTime::now()).as_nanos() as i64)
    }

    fn policy(&self, table: &str) -> Result<Policy, Error> {
        let mut config: Config = toml::from_str(&format!("listen = '127.0.0.1:0'\n{table}")).unwrap();
        config.paths_mut().for_each(|path| *path = self.folder.path().join(&*path));
        Policy::load(&config, self.isd_as, self.master(), self.offset())
    }

    fn start(&self, table: &str) -> Running {
        let server = KeyServer::open(self.policy(&hosts(table)).unwrap(), &self.path("state")).unwrap();
        Running { address: server.status().listen.to_string(), task: tokio::spawn(Arc::clone(&server).run()), server }
    }

    /// Connects to this AS's servers, with the certificate of that name if there is one.
    fn connector(&self, shown: Option<(&Self, &str)>) -> Connector {
        let files = shown.map(|(site, name)| ["pem", "key"].map(|end| site.path(&format!("{name}.{end}"))));
        let identity = files.as_ref().map(|[certificate, key]| (certificate.as_path(), key.as_path()));
        Connector::load(&self.path("ca.pem"), identity, self.isd_as, self.offset()).unwrap()
    }
}

/// A table whose AS has the address that tests connect from.
fn hosts(table: &str) -> String {
    format!("prefixes = ['127.0.0.0/24']\n{table}")
}

struct Running {
    server: Arc<KeyServer>,
    address: String,
    task: tokio::task::JoinHandle<Result<std::convert::Infallible, Error>>,
}

impl Running {
    async fn call(
        &self,
        connector: &Connector,
        method: Method,
        request: KeyRequest,
    ) -> Result<[u8; 16], tonic::Status> {
        let epoch = request.epoch().unwrap();
        let mut client = tonic::client::Grpc::new(connector.channel(&self.address).unwrap());
        client.ready().await.unwrap();
        let path = PathAndQuery::from_static(method.path());
        let answer = client.unary(tonic::Request::new(request), path, tonic_prost::ProstCodec::new()).await?;
        Ok(*KeyResponse::key_of(answer.get_ref(), epoch).as_ref().map(Key::expose).unwrap())
    }

    async fn fetch(&self, connector: &Connector, id: &KeyId) -> Result<[u8; 16], tonic::Status> {
        self.call(connector, Method::of(id.kind), id.into()).await
    }

    async fn level1(&self, connector: &Connector) -> Result<[u8; 16], tonic::Status> {
        self.call(connector, Method::Level1, KeyRequest::bare(Protocol::GUARD, TODAY)).await
    }

    fn fetches(&self, outcome: &str) -> u64 {
        self.server.status().fetches.get(outcome).copied().unwrap_or(0)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn eventually(holds: impl AsyncFn() -> bool) {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), wait).await.expect("it never came true");
}
