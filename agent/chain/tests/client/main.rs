//! The client against the local ledger.

mod files;
mod reading;
mod sending;

use std::path::PathBuf;
use std::time::Duration;

use fulmar_chain::testing::Proxy;
use fulmar_chain::{Account, Address, Client, Config, Mist, Tx, Wallet};
use fulmar_ledger::{Ledger, Options};
use tempfile::TempDir;

const SUI: u64 = Mist::PER_SUI;
const PAYEE: Address = Address::from_static("0xbee");

/// A ledger, a proxy in front of it, and an account with 100 SUI.
struct World {
    ledger: Ledger,
    proxy: Proxy,
    account: Account,
    journal: TempDir,
}

impl World {
    async fn new() -> Self {
        Self::with(Options::default()).await
    }

    async fn with(options: Options) -> Self {
        let (ledger, account) = (Ledger::start(options).await.unwrap(), Account::generate().unwrap());
        ledger.fund(account.address(), 100 * SUI).unwrap();
        Self { proxy: Proxy::start(ledger.address()).await.unwrap(), ledger, account, journal: TempDir::new().unwrap() }
    }

    /// A client that goes round the proxy.
    fn client(&self) -> Client {
        Config::at(self.ledger.url()).client().unwrap()
    }

    /// The account as a new process would have it, behind the proxy.
    fn wallet(&self) -> Wallet {
        self.wallet_with(Config::at(self.proxy.url()))
    }

    /// The same, but it soon gives up.
    fn hasty_wallet(&self) -> Wallet {
        self.wallet_with(Config { timeout: Duration::from_secs(2), ..Config::at(self.proxy.url()) })
    }

    fn wallet_with(&self, config: Config) -> Wallet {
        Wallet::new(config.client().unwrap(), self.account.clone(), self.journal.path())
    }

    /// The account as a program has it that knows nothing of the journal.
    fn stranger(&self) -> Wallet {
        let folder: PathBuf = TempDir::new_in(&self.journal).unwrap().keep();
        Wallet::new(self.client(), self.account.clone(), &folder)
    }

    async fn paid(&self) -> u64 {
        self.client().balance(PAYEE).await.unwrap()
    }

    /// Drops `work` when the proxy has cut its connection, as a kill would.
    async fn kill_at_cut(&self, work: impl Future) {
        let before = self.proxy.cuts();
        let cut = async {
            while self.proxy.cuts() == before {
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
        };
        tokio::select! {
            _ = work => panic!("the work ended before the cut"),
            () = cut => self.proxy.restore(),
        }
    }
}

fn payment(mist: u64) -> Tx {
    let mut tx = Tx::new();
    let coin = tx.coin(mist);
    tx.transfer(vec![coin], PAYEE);
    tx
}
