//! What a role puts on `/metrics`.

use std::fmt::Display;

/// A family of series, as it stands now.
pub struct Metric {
    pub name: &'static str,
    pub help: &'static str,
    /// A counter never falls. Anything else is a gauge.
    pub is_counter: bool,
    pub series: Vec<(Vec<Label>, f64)>,
}

/// A label's name and value.
pub type Label = (&'static str, String);

impl Metric {
    pub fn gauge(name: &'static str, help: &'static str, value: u64) -> Self {
        Self::gauges(name, help, [(Vec::new(), value)])
    }

    /// A gauge with a fraction and a sign.
    pub fn seconds(name: &'static str, help: &'static str, value: f64) -> Self {
        Self { name, help, is_counter: false, series: vec![(Vec::new(), value)] }
    }

    pub fn gauges(name: &'static str, help: &'static str, series: impl IntoIterator<Item = (Vec<Label>, u64)>) -> Self {
        let series = series.into_iter().map(|(labels, value)| (labels, value as f64)).collect();
        Self { name, help, is_counter: false, series }
    }

    pub fn counter(name: &'static str, help: &'static str, value: u64) -> Self {
        Self::labelled_counters(name, help, [(Vec::new(), value)])
    }

    /// A counter for each value of a label.
    pub fn counters(
        name: &'static str,
        help: &'static str,
        label: &'static str,
        series: impl IntoIterator<Item = (impl Display, u64)>,
    ) -> Self {
        let series = series.into_iter().map(|(value, count)| (vec![(label, value.to_string())], count));
        Self::labelled_counters(name, help, series)
    }

    pub fn labelled_counters(
        name: &'static str,
        help: &'static str,
        series: impl IntoIterator<Item = (Vec<Label>, u64)>,
    ) -> Self {
        Self { is_counter: true, ..Self::gauges(name, help, series) }
    }
}
