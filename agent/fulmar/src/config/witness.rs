//! From a router's files to its witness.

use std::time::{Duration, SystemTime};

use anyhow::Context;
use fulmar_signet::witness::Site;
use fulmar_wire::UnixTime;

use super::Setup;

impl Setup {
    /// The AS as its witness sees it.
    pub fn witness(&self) -> anyhow::Result<Site> {
        let config =
            self.config.witness.clone().context("there is no [witness]; add that table to stamp notifications")?;
        let (state_dir, clock_offset) = (self.config.agent.state_dir.clone(), self.config.agent.clock_offset);
        let record = self.key_record(None, UnixTime::from(SystemTime::now()) + clock_offset)?;
        Ok(Site { isd_as: self.topology.isd_as, config, masters: self.keys.clone(), record, state_dir, clock_offset })
    }

    /// How far ahead the master key is spoken for, by key chains whose anchors are on chain.
    pub fn key_lead(&self) -> Duration {
        self.config.witness.as_ref().map_or(Duration::ZERO, |witness| witness.ahead)
    }
}
