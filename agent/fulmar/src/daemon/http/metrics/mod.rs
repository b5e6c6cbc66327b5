//! `/metrics`: upstream's, ours and the process's, in Prometheus's text format.

mod devices;
mod own;
mod page;
mod upstream;

use std::sync::Arc;

use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use fulmar_dataplane::{Counters, Link, LinkId, Slot};
use fulmar_router::bfd::Report;
use prometheus::core::Collector;
use prometheus::process_collector::ProcessCollector;

use self::page::{Labels, Page};
use super::{Observed, internal_error};
use crate::config::Setup;
use crate::daemon::services::Running;

/// The router at one moment.
struct Reading {
    setup: Arc<Setup>,
    /// What every series of the router's has: `isd_as`.
    labels: Labels,
    links: Vec<LinkReading>,
    /// Of frames that arrived on no link.
    unlinked: Counters,
}

struct LinkReading {
    link: Link,
    labels: Labels,
    counters: Counters,
    bfd: Option<Report>,
}

pub async fn scrape(State(observed): State<Arc<Observed>>) -> Response {
    render(&observed).map_or_else(internal_error, typed)
}

pub async fn scrape_services(State(services): State<Running>) -> Response {
    render_with(&services, |_| Ok(())).map_or_else(internal_error, typed)
}

fn typed(text: String) -> Response {
    ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response()
}

fn render(observed: &Observed) -> anyhow::Result<String> {
    render_with(&observed.services, |page| {
        let reading = Reading::take(observed)?;
        upstream::write(page, &reading, observed)?;
        devices::write(page, &reading.labels, observed)?;
        Ok(own::write(page, &reading, observed)?)
    })
}

/// What every agent has, around what `router` writes.
fn render_with(services: &Running, router: impl FnOnce(&mut Page) -> anyhow::Result<()>) -> anyhow::Result<String> {
    let mut page = Page::default();
    page.add(services.time())?;
    router(&mut page)?;
    services.metrics().into_iter().try_for_each(|metric| page.add(metric))?;
    page.append(&ProcessCollector::for_self().collect())?;
    Ok(page.into_text())
}

impl Reading {
    fn take(observed: &Observed) -> anyhow::Result<Self> {
        let (setup, reports) = (observed.setup.load_full(), observed.bfd.reports());
        let labels = Labels::default().with("isd_as", setup.topology.isd_as);
        let mut links = Vec::new();
        for (slot, link) in observed.tables.snapshot().links() {
            let (interface, neighbour) = match link.id {
                LinkId::Internal => ("internal".to_owned(), setup.topology.isd_as.to_string()),
                LinkId::Sibling(address) => (format!("sibling->{address}"), "unknown".to_owned()),
                LinkId::External(number) => match setup.view.interfaces.get(&number) {
                    Some(interface) => (number.to_string(), interface.neighbour.to_string()),
                    // A reload is adding or removing it.
                    None => continue,
                },
            };
            links.push(LinkReading {
                link: link.clone(),
                labels: labels.with("interface", interface).with("neighbor_isd_as", neighbour),
                counters: observed.tables.counters(slot)?,
                bfd: reports.get(&link.id).copied(),
            });
        }
        Ok(Self { setup, labels, links, unlinked: observed.tables.counters(Slot::NONE)? })
    }

    /// A series for each link.
    fn by_link(&self, value: impl Fn(&LinkReading) -> u64) -> impl Iterator<Item = (Labels, u64)> {
        self.links.iter().map(move |it| (it.labels.clone(), value(it)))
    }

    /// A series for each link and each value of one more label.
    fn by_link_and<const N: usize>(
        &self,
        label: &str,
        values: impl Fn(&Counters) -> [(&'static str, u64); N],
    ) -> impl Iterator<Item = (Labels, u64)> {
        (self.links.iter())
            .flat_map(move |it| values(&it.counters).map(|(name, value)| (it.labels.with(label, name), value)))
    }
}
