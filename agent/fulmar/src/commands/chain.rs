//! The options of every command that talks to the chain.

use std::path::PathBuf;

use fulmar_chain::Address;

use crate::config::Config;
use crate::exit::OrBadInput;

/// Which chain to use, and as whom. An option overrides the file.
#[derive(clap::Args)]
#[command(next_help_heading = "Chain", about = None, long_about = None)]
pub struct ChainArgs {
    /// A TOML file with a [chain] section
    #[arg(long, short, global = true, value_name = "FILE", env = "FULMAR_CONFIG")]
    pub config: Option<PathBuf>,
    /// A Sui node's gRPC endpoint [default: http://127.0.0.1:9000]
    #[arg(long, global = true)]
    url: Option<String>,
    /// PEM certificates to trust in place of the public roots
    #[arg(long, global = true, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// The file of keys [default: ~/.sui/sui_config/sui.keystore]
    #[arg(long, global = true, value_name = "FILE")]
    keystore: Option<PathBuf>,
    /// Which account to use, if the keystore has several
    #[arg(long, global = true, value_parser = parse_address)]
    address: Option<Address>,
}

impl ChainArgs {
    /// The settings in effect.
    pub fn config(&self) -> anyhow::Result<fulmar_chain::Config> {
        let file = self.config.as_deref().map(Config::load).transpose()?.unwrap_or_default().chain();
        let config = fulmar_chain::Config {
            url: self.url.clone().unwrap_or(file.url),
            ca_file: self.ca_file.clone().or(file.ca_file),
            keystore: self.keystore.clone().or(file.keystore),
            address: self.address.or(file.address),
            ..file
        };
        config.validate().or_bad_input()?;
        Ok(config)
    }
}

/// Reads an account's address. The SDK would pad one that was cut short, and what is sent there is lost.
pub fn parse_address(text: &str) -> Result<Address, &'static str> {
    let digits = text.trim().strip_prefix("0x").filter(|digits| digits.len() == 2 * Address::LENGTH);
    digits.and_then(|digits| Address::from_hex(digits).ok()).ok_or("an address is 0x and 64 hexadecimal digits")
}

/// Runs a command's work. Clients and wallets must be made inside it.
pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}
