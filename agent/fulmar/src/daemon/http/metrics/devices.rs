//! What the router's devices lose, which the pipeline cannot see.

use super::Observed;
use super::page::{Labels, Page, Written};

pub fn write(page: &mut Page, labels: &Labels, observed: &Observed) -> Written {
    let devices = observed.devices();
    let errors = devices.iter().flat_map(|device| {
        let labels = labels.with("device", &device.name);
        device.errors.all().map(move |(name, count)| (labels.with("counter", name), count))
    });
    page.counter("fulmar_device_errors_total", "Frames that a device or its driver lost, by its own counts.", errors)?;
    page.gauge(
        "fulmar_attach_trouble",
        "Whether the router cannot keep up with a change of its devices.",
        [(labels.clone(), observed.attached.load().trouble.is_some().into())],
    )
}
