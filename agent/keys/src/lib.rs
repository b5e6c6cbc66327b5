//! An AS's key files, the schedule of its reservation secrets, its DRKeys, and careful reading and writing of
//! small files.

#![forbid(unsafe_code)]

pub mod drkey;
pub mod file;
mod master;
pub mod pki;
mod ring;
mod schedule;
mod settings;
pub mod trc;

pub use master::{KeyError, MasterKeys, load_master_key};
pub use ring::KeyRecord;
pub use schedule::{PeriodError, ReservationSecrets, SecretSchedule};
pub use settings::{TomlError, from_toml};
