//! The connection to a Sui full node.

mod read;
mod transactions;
mod watch;

use std::error::Error as _;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use fulmar_keys::file::{self, FileError, Problem};
use sui_rpc::faucet::FaucetClient;
use sui_sdk_types::Address;
use tokio::time::{sleep, timeout};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint};
use tonic::{Code, Response, Status};

pub use self::read::Object;
pub(crate) use self::transactions::{Executed, Head};
pub use self::watch::{Wake, Watch};
use crate::config::parse_url;
use crate::{Config, Error};

const MAX_CA_FILE_BYTES: u64 = 1 << 20;
const MAX_ANSWER_BYTES: usize = 32 << 20;
/// The pauses before a request is repeated.
const RETRIES: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(400)];
const KEEP_ALIVE: Duration = Duration::from_secs(5);

/// Reads the chain. Clones share one connection, which is made when needed and again when lost.
#[derive(Clone)]
pub struct Client {
    rpc: sui_rpc::Client,
    config: Arc<Config>,
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Client({})", self.config.url)
    }
}

impl Client {
    /// A client of the configured node. Call it within a Tokio runtime.
    pub fn new(config: &Config) -> Result<Self, Error> {
        config.validate()?;
        let mut endpoint = Endpoint::from(parse_url("chain.url", &config.url)?)
            .connect_timeout(config.timeout)
            .http2_keep_alive_interval(KEEP_ALIVE)
            .keep_alive_timeout(config.timeout)
            .http2_adaptive_window(true);
        if endpoint.uri().scheme_str() == Some("https") {
            let tls = match &config.ca_file {
                Some(path) => ClientTlsConfig::new().ca_certificate(read_ca(path)?),
                None => ClientTlsConfig::new().with_enabled_roots(),
            };
            endpoint = endpoint.tls_config(tls).map_err(|error| {
                let cause = error.source().map_or_else(|| error.to_string(), ToString::to_string);
                Error::Config(format!("cannot set up TLS from chain.url and chain.ca_file: {cause}"))
            })?;
        }
        let rpc = sui_rpc::Client::from_endpoint(&endpoint).with_max_decoding_message_size(MAX_ANSWER_BYTES);
        Ok(Self { rpc, config: Arc::new(config.clone()) })
    }

    /// The settings that it was made with.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Asks the network's faucet for coins, waits until the node has them, and returns their worth in MIST.
    pub async fn fund(&self, address: Address) -> Result<u64, Error> {
        let Some(url) = self.config.faucet_url()? else {
            return Err(Error::Faucet(format!(
                "no faucet is known for {}; send SUI to {address} from a wallet, an exchange or \
                 `fulmar account send`, or on a test network name its faucet with --faucet or chain.faucet",
                self.config.url
            )));
        };
        let failed = |reason: String| {
            Error::Faucet(format!("the faucet at {url} gave nothing: {reason}; check --faucet or chain.faucet"))
        };
        let faucet = FaucetClient::new(url.clone()).map_err(|error| failed(error.to_string()))?;
        let coins = timeout(self.config.timeout, faucet.request(address))
            .await
            .map_err(|_| failed("it did not answer in time".into()))?
            .map_err(|error| failed(root_cause(&*error)))?;
        if let Some(coin) = coins.last() {
            self.await_checkpoint(coin.transfer_tx_digest).await;
        }
        Ok(coins.iter().fold(0, |sum, coin| coin.amount.saturating_add(sum)))
    }

    /// Makes a request that is safe to repeat, and repeats it after a passing fault, all within the time-out.
    async fn call<T, F>(&self, action: &'static str, request: impl Fn(sui_rpc::Client) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let attempts = async {
            for pause in RETRIES {
                match request(self.rpc.clone()).await {
                    Err(status) if is_passing(status.code()) => sleep(pause).await,
                    answer => return answer,
                }
            }
            request(self.rpc.clone()).await
        };
        self.answer_to(action, attempts).await
    }

    /// Waits for the answer to a request, until the time-out.
    async fn answer_to<T>(
        &self,
        action: &'static str,
        request: impl Future<Output = Result<Response<T>, Status>>,
    ) -> Result<T, Error> {
        let late = |_| Err(Status::deadline_exceeded(format!("no answer within {:?}", self.config.timeout)));
        let answer = timeout(self.config.timeout, request).await.unwrap_or_else(late);
        answer.map(Response::into_inner).map_err(|status| Error::Rpc {
            action,
            url: self.config.url.clone(),
            code: status.code(),
            reason: match status.source() {
                Some(cause) => format!("{}; check that a Sui node or `fulmar ledger` serves there", root_cause(cause)),
                None if status.message().is_empty() => status.code().description().into(),
                None => status.message().into(),
            },
        })
    }
}

/// A connection that breaks shows as any of the first four, depending on the moment.
fn is_passing(code: Code) -> bool {
    matches!(code, Code::Unavailable | Code::Unknown | Code::Cancelled | Code::Internal | Code::ResourceExhausted)
}

/// The outer layers of a transport error say only "transport error".
fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(cause) = error.source() {
        error = cause;
    }
    error.to_string()
}

fn read_ca(path: &Path) -> Result<Certificate, FileError> {
    let text = file::read_text(path, MAX_CA_FILE_BYTES)?;
    // Without this check, a file with no certificate would only show as an untrusted server.
    if !text.contains("-----BEGIN CERTIFICATE-----") {
        let problem = Problem::Invalid { name: "CA file", cause: "it holds no PEM certificate".into() };
        return Err(FileError { path: path.into(), problem });
    }
    Ok(Certificate::from_pem(text.lines().flat_map(|line| [line.trim(), "\n"]).collect::<String>()))
}
