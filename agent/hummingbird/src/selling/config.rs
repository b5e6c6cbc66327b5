//! The `[issuer]` table, and the rest of what the role is started from.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use fulmar_chain::hummingbird::Rules;
use fulmar_chain::hummingbird::registration::Identity;
use fulmar_keys::{SecretSchedule, pki};
use fulmar_wire::{Bandwidth, BandwidthEncoding, ClockOffset, InterfaceId, IsdAs};
use humantime_serde::re::humantime::format_duration;
use serde::{Deserialize, Serialize};
use serde_with::{DisplayFromStr, MapPreventDuplicates, Same, serde_as};

use super::SellError;
use crate::Capacities;

const SECOND: Duration = Duration::from_secs(1);
const YEAR: Duration = Duration::from_secs(366 * 86_400);
const MAX_LOTS: u32 = 1000;

/// What to sell, and on what terms.
#[serde_as]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The AS's certificate and its CA's, in PEM.
    pub certificate: Option<PathBuf>,
    /// The certificate's private key.
    pub key: Option<PathBuf>,
    /// MIST per Mbit/s and hour, for each direction.
    pub price: u64,
    /// The prices of single interfaces.
    #[serde_as(
        serialize_as = "BTreeMap<DisplayFromStr, Same>",
        deserialize_as = "MapPreventDuplicates<DisplayFromStr, Same>"
    )]
    pub prices: BTreeMap<InterfaceId, u64>,
    /// How far ahead capacity is on sale, at the least.
    #[serde(with = "humantime_serde")]
    pub horizon: Duration,
    /// The step in which the horizon moves on.
    #[serde(with = "humantime_serde")]
    pub lot: Duration,
    /// Every start and end is a multiple of this.
    #[serde(with = "humantime_serde")]
    pub granularity: Duration,
    /// The least that can be bought.
    pub min_bandwidth: Bandwidth,
    /// The longest reservation; by default the longest that the routers honour.
    #[serde(with = "humantime_serde")]
    pub max_duration: Option<Duration>,
    /// How long a request waits before its assets can be taken back.
    #[serde(with = "humantime_serde")]
    pub answer_time: Duration,
    /// The share of each link's reservable bandwidth that is left for grants.
    pub kept_back: f64,
    /// How often the inbox is read when no event announces a request.
    #[serde(with = "humantime_serde")]
    pub poll: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            certificate: None,
            key: None,
            price: 1000,
            prices: BTreeMap::new(),
            horizon: 86_400 * SECOND,
            lot: 3600 * SECOND,
            granularity: 10 * SECOND,
            min_bandwidth: Bandwidth::from_kbps(100),
            max_duration: None,
            answer_time: 30 * SECOND,
            kept_back: 0.1,
            poll: 2 * SECOND,
        }
    }
}

impl Config {
    /// The settings that name files.
    pub fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        [&mut self.certificate, &mut self.key].into_iter().flatten()
    }
}

/// An AS as its issuer knows it.
#[derive(Clone, Debug)]
pub struct Site {
    /// The AS.
    pub isd_as: IsdAs,
    /// Its terms.
    pub config: Config,
    /// What its links can protect.
    pub capacities: Capacities,
    /// What its routers mean by a bandwidth code.
    pub encoding: BandwidthEncoding,
    /// How its routers rotate their secrets.
    pub schedule: SecretSchedule,
    /// The folder of its keys and certificates.
    pub config_dir: PathBuf,
    /// The folder of its store.
    pub state_dir: PathBuf,
    /// What to add to this machine's clock.
    pub clock_offset: ClockOffset,
}

impl Site {
    /// Checks the terms, without touching a file.
    pub fn validate(&self) -> Result<(), SellError> {
        let (config, longest) = (&self.config, self.schedule.max_duration());
        seconds("max_duration", config.max_duration.unwrap_or(longest), SECOND..=longest)?;
        seconds("granularity", config.granularity, SECOND..=config.max_duration.unwrap_or(longest))?;
        seconds("lot", config.lot, config.granularity..=YEAR)?;
        seconds("horizon", config.horizon, SECOND..=YEAR.min(config.lot * MAX_LOTS))?;
        seconds("answer_time", config.answer_time, 4 * SECOND..=3600 * SECOND)?;
        let problem = if !config.lot.as_secs().is_multiple_of(config.granularity.as_secs()) {
            "issuer.lot must be a multiple of issuer.granularity"
        } else if !(SECOND / 100..=config.answer_time / 2).contains(&config.poll) {
            "issuer.poll must be from 10ms to half of issuer.answer_time"
        } else if !(0.0..=1.0).contains(&config.kept_back) {
            "issuer.kept_back must be from 0 to 1"
        } else if !(Bandwidth::from_kbps(1)..=Bandwidth::from_mbps(10_000_000)).contains(&config.min_bandwidth) {
            "issuer.min_bandwidth must be from 1kbit to 10tbit"
        } else {
            return Ok(());
        };
        Err(SellError::Config(problem.into()))
    }

    /// Reads the certificate files as they are now.
    pub fn identity(&self) -> Result<Identity, SellError> {
        let chain = self.config.certificate.clone().unwrap_or_else(|| pki::chain_path(&self.config_dir, self.isd_as));
        let key = self.config.key.clone().unwrap_or_else(|| pki::key_path(&self.config_dir));
        let identity = Identity::load(&chain, &key)?;
        if identity.isd_as != self.isd_as {
            return Err(SellError::Config(format!(
                "{} certifies {}, and this router is in {}; set issuer.certificate to this AS's",
                chain.display(),
                identity.isd_as,
                self.isd_as,
            )));
        }
        Ok(identity)
    }

    /// The rules of the assets that it issues.
    pub fn rules(&self) -> Rules {
        Rules {
            granularity: self.config.granularity.as_secs(),
            min_bandwidth: self.config.min_bandwidth.bps().div_ceil(1000),
            max_duration: self.config.max_duration.unwrap_or(self.schedule.max_duration()).as_secs(),
            answer_time: self.config.answer_time.as_secs(),
            encoding: Rules::encoding_number(self.encoding),
        }
    }

    /// A file of this AS in the state folder.
    pub(super) fn state_file(&self, name: &str, extension: &str) -> PathBuf {
        self.state_dir.join(format!("{name}-{}.{extension}", self.isd_as).replace(':', "_"))
    }
}

fn seconds(key: &str, value: Duration, limits: RangeInclusive<Duration>) -> Result<(), SellError> {
    if value.subsec_nanos() == 0 && limits.contains(&value) {
        return Ok(());
    }
    let (value, least, most) = (format_duration(value), limits.start().as_secs(), limits.end().as_secs());
    Err(SellError::Config(format!("issuer.{key} is {value}; it must be whole seconds from {least}s to {most}s")))
}
