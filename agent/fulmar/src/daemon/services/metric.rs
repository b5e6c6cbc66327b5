//! What a role puts on `/metrics`.

use std::fmt::Display;

/// A family of series, as it stands now.
pub struct Metric {
    pub name: &'static str,
    pub help: &'static str,
    /// A counter never falls. Anything else is a gauge.
    pub is_counter: bool,
    pub series: Vec<(Vec<Label>, u64)>,
}

/// A label's name and value.
pub type Label = (&'static str, String);

impl Metric {
    pub fn gauge(name: &'static str, help: &'static str, value: u64) -> Self {
        Self { name, help, is_counter: false, series: vec![(Vec::new(), value)] }
    }

    pub fn counter(name: &'static str, help: &'static str, value: u64) -> Self {
        Self { is_counter: true, ..Self::gauge(name, help, value) }
    }

    /// A counter for each value of a label.
    pub fn counters(
        name: &'static str,
        help: &'static str,
        label: &'static str,
        series: impl IntoIterator<Item = (impl Display, u64)>,
    ) -> Self {
        let series = series.into_iter().map(|(value, count)| (vec![(label, value.to_string())], count)).collect();
        Self { name, help, is_counter: true, series }
    }
}
