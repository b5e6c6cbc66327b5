//! A page of metrics. The counts live elsewhere, so each scrape builds its families anew, one at a time.

use std::fmt::Display;

use prometheus::TextEncoder;
use prometheus::proto::{Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType};

use crate::daemon::services;

/// A series' labels, in the order of their names, as upstream prints them.
#[derive(Clone, Default)]
pub struct Labels(Vec<LabelPair>);

impl Labels {
    pub fn with(&self, name: &str, value: impl Display) -> Self {
        let (mut pairs, mut pair) = (self.0.clone(), LabelPair::default());
        pair.set_name(name.to_owned());
        pair.set_value(value.to_string());
        pairs.insert(pairs.partition_point(|other| other.name() < name), pair);
        Self(pairs)
    }
}

#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn counter(&mut self, name: &str, help: &str, series: impl IntoIterator<Item = (Labels, u64)>) -> Written {
        self.family(name, help, true, series.into_iter().map(|(labels, value)| (labels, value as f64)))
    }

    pub fn gauge(&mut self, name: &str, help: &str, series: impl IntoIterator<Item = (Labels, u64)>) -> Written {
        self.family(name, help, false, series.into_iter().map(|(labels, value)| (labels, value as f64)))
    }

    pub fn add(&mut self, services::Metric { name, help, is_counter, series }: services::Metric) -> Written {
        let series = series.into_iter().map(|(labels, value)| {
            (labels.into_iter().fold(Labels::default(), |all, (name, value)| all.with(name, value)), value)
        });
        self.family(name, help, is_counter, series)
    }

    fn family(
        &mut self,
        name: &str,
        help: &str,
        is_counter: bool,
        series: impl Iterator<Item = (Labels, f64)>,
    ) -> Written {
        let metrics = Vec::from_iter(series.map(|(labels, value)| {
            let mut metric = Metric::from_label(labels.0);
            if is_counter {
                let mut counter = Counter::default();
                counter.set_value(value);
                metric.set_counter(counter);
            } else {
                let mut gauge = Gauge::default();
                gauge.set_value(value);
                metric.set_gauge(gauge);
            }
            metric
        }));
        // The format has no way to say that a family is empty.
        if metrics.is_empty() {
            return Ok(());
        }
        let mut family = MetricFamily::default();
        family.set_name(name.to_owned());
        family.set_help(help.to_owned());
        family.set_field_type(if is_counter { MetricType::COUNTER } else { MetricType::GAUGE });
        family.set_metric(metrics);
        self.append(&[family])
    }

    pub fn append(&mut self, families: &[MetricFamily]) -> Written {
        TextEncoder.encode_utf8(families, &mut self.0)
    }

    pub fn into_text(self) -> String {
        self.0
    }
}

pub type Written = prometheus::Result<()>;
