//! A page of metrics. The counts live elsewhere, so each scrape builds its families anew, one at a time.

use std::fmt::Display;

use prometheus::TextEncoder;
use prometheus::proto::{Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType};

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
        let metrics = series.into_iter().map(|(labels, value)| {
            let (mut metric, mut counter) = (Metric::from_label(labels.0), Counter::default());
            counter.set_value(value as f64);
            metric.set_counter(counter);
            metric
        });
        self.family(name, help, MetricType::COUNTER, metrics.collect())
    }

    pub fn gauge(&mut self, name: &str, help: &str, series: impl IntoIterator<Item = (Labels, u64)>) -> Written {
        let metrics = series.into_iter().map(|(labels, value)| {
            let (mut metric, mut gauge) = (Metric::from_label(labels.0), Gauge::default());
            gauge.set_value(value as f64);
            metric.set_gauge(gauge);
            metric
        });
        self.family(name, help, MetricType::GAUGE, metrics.collect())
    }

    fn family(&mut self, name: &str, help: &str, kind: MetricType, metrics: Vec<Metric>) -> Written {
        // The format has no way to say that a family is empty.
        if metrics.is_empty() {
            return Ok(());
        }
        let mut family = MetricFamily::default();
        family.set_name(name.to_owned());
        family.set_help(help.to_owned());
        family.set_field_type(kind);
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
