//! Which secret a reservation's key derives from.
//!
//! The secret follows from the master key and ResStart alone, so an issuer and its routers agree without talking.

use std::num::NonZeroU32;
use std::time::Duration;

use fulmar_wire::{MasterKey, ReservationKey, ReservationSecret, ReservationTerms, SecretRoot};

/// A rotation period that cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "a secret period of {} is not possible: use whole seconds from 1s to 136 years, such as \"1h\"",
    humantime::format_duration(*.0)
)]
pub struct PeriodError(Duration);

/// How often an AS changes its reservation secret. By default it never does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SecretSchedule {
    period_secs: Option<NonZeroU32>,
}

impl SecretSchedule {
    /// The most periods that a reservation may last. Routers hold their secrets, with a margin, in half of
    /// their 256 slots.
    pub const MAX_PERIODS: u32 = 120;

    /// A new secret every `period`, or with `None` one fixed secret.
    pub fn new(period: Option<Duration>) -> Result<Self, PeriodError> {
        let whole_secs = |period: Duration| {
            let secs = u32::try_from(period.as_secs()).ok().and_then(NonZeroU32::new);
            secs.filter(|_| period.subsec_nanos() == 0).ok_or(PeriodError(period))
        };
        Ok(Self { period_secs: period.map(whole_secs).transpose()? })
    }

    /// The period, if the secret rotates.
    pub fn period(self) -> Option<Duration> {
        self.period_secs.map(|secs| Duration::from_secs(secs.get().into()))
    }

    /// The number of the period that holds `res_start`, in Unix seconds. A fixed secret has only period 0.
    pub fn period_number(self, res_start: u32) -> u32 {
        self.period_secs.map_or(0, |secs| res_start / secs)
    }

    /// The longest reservation whose secret the routers hold until it ends.
    pub fn max_duration(self) -> Duration {
        let header_limit = Duration::from_secs(u16::MAX.into());
        self.period().map_or(header_limit, |period| header_limit.min(period * Self::MAX_PERIODS))
    }

    /// The secrets of the AS with this master key. The slow part of their derivation happens here, once.
    pub fn secrets(self, master: &MasterKey) -> ReservationSecrets {
        let source = match self.period_secs {
            None => Source::Fixed(master.reservation_secret()),
            Some(period_secs) => Source::Rotating { root: Box::new(master.secret_root()), period_secs },
        };
        ReservationSecrets { schedule: self, source }
    }
}

#[derive(Clone, Debug)]
enum Source {
    Fixed(ReservationSecret),
    Rotating { root: Box<SecretRoot>, period_secs: NonZeroU32 },
}

/// All the reservation secrets of one AS, past and future.
#[derive(Clone, Debug)]
pub struct ReservationSecrets {
    schedule: SecretSchedule,
    source: Source,
}

impl ReservationSecrets {
    /// The schedule that they follow.
    pub const fn schedule(&self) -> SecretSchedule {
        self.schedule
    }

    /// The secret of period `number`. A fixed secret is that of every period.
    pub fn of_period(&self, number: u32) -> ReservationSecret {
        match &self.source {
            Source::Fixed(secret) => secret.clone(),
            Source::Rotating { root, period_secs } => root.secret(period_secs.get().into(), number.into()),
        }
    }

    /// The secret of the reservations that start at `res_start`, in Unix seconds.
    pub fn for_start(&self, res_start: u32) -> ReservationSecret {
        self.of_period(self.schedule.period_number(res_start))
    }

    /// The key A_K of the reservation with these terms.
    pub fn reservation_key(&self, terms: &ReservationTerms) -> ReservationKey {
        self.for_start(terms.start).reservation_key(terms)
    }
}
