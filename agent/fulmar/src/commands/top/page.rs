//! A reading as lines of text, for the screen and for a pipe alike.

use crate::daemon::control::top::{DropRate, GuardedRates, LinkRates, Reading, ReservationRates};
use crate::output::or_dash;

/// Wide enough for any rate, so that columns stand still.
const NUMBER_WIDTH: usize = 5;

/// How a line stands out on a screen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Title,
    Header,
    Trouble,
}

pub type Page = Vec<(Tone, String)>;

pub fn lay_out(reading: &Reading) -> Page {
    let mut page = Page::new();
    if !reading.links.is_empty() {
        let header = ["LINK", "IN", "OUT", "LOAD", "PRIORITY", "BEST EFFORT", "DEMOTED", "REFUSED", "KERNEL"];
        let title = "Links: in and out in bit/s, and what is bound for each in packets/s";
        add_table(&mut page, title, header, 1, reading.links.iter().map(link));

        let header = ["RESID", "FROM", "EGRESS", "RESERVED", "PRIORITY", "DEMOTED", "USE", "PACKETS/S"];
        let (shown, seen) = (reading.reservations.len(), reading.reservations_seen);
        let title = format!("Busiest reservations in bit/s: {shown} of the {seen} in the sample");
        add_table(&mut page, &title, header, 3, reading.reservations.iter().map(reservation));
    }
    if !reading.guarded.is_empty() {
        let header = ["SERVICE", "VERIFIED", "UNSIGNED", "REFUSED", "SIGNED"];
        add_table(&mut page, "Guard and signer in packets/s", header, 1, reading.guarded.iter().map(guarded));
    }
    let title = if reading.drops.is_empty() { "No drops" } else { "Drops" };
    add_table(&mut page, title, ["AT", "REASON", "PACKETS/S"], 2, reading.drops.iter().map(dropped));
    page
}

fn link(it: &LinkRates) -> (Tone, [String; 9]) {
    let name = if it.up { it.link.clone() } else { format!("{} (down)", it.link) };
    let [a, b] = [it.received_bps, it.sent_bps].map(rate);
    let [c, d, e, f, g] =
        [it.priority_pps, it.best_effort_pps, it.demoted_pps, it.refused_pps, it.kernel_pps].map(rate);
    (tone(!it.up), [name, a, b, or_dash(it.load.map(percent)), c, d, e, f, g])
}

fn reservation(it: &ReservationRates) -> (Tone, [String; 8]) {
    let reserved = it.reserved_bps as f64;
    let used = (reserved > 0.0).then(|| percent((it.priority_bps + it.demoted_bps) / reserved));
    let [a, b, c, d] = [reserved, it.priority_bps, it.demoted_bps, it.pps].map(rate);
    let cells = [it.res_id.to_string(), or_dash(it.from.as_ref()), it.egress.to_string(), a, b, c, or_dash(used), d];
    (tone(it.demoted_bps > 0.0), cells)
}

fn guarded(it: &GuardedRates) -> (Tone, [String; 5]) {
    let [a, b, c, d] = [it.verified_pps, it.unsigned_pps, it.refused_pps, it.signed_pps].map(rate);
    (Tone::Plain, [it.service.clone(), a, b, c, d])
}

fn dropped(it: &DropRate) -> (Tone, [String; 3]) {
    (Tone::Plain, [it.at.clone(), it.reason.clone(), rate(it.pps)])
}

fn tone(is_in_trouble: bool) -> Tone {
    if is_in_trouble { Tone::Trouble } else { Tone::Plain }
}

/// The first `names` columns are set to the left, and the numbers after them to the right.
fn add_table<const N: usize>(
    page: &mut Page,
    title: &str,
    header: [&str; N],
    names: usize,
    rows: impl Iterator<Item = (Tone, [String; N])>,
) {
    page.extend([(Tone::Plain, String::new()), (Tone::Title, title.to_owned())]);
    let rows = Vec::from_iter([(Tone::Header, header.map(str::to_owned))].into_iter().chain(rows));
    if rows.len() == 1 {
        return;
    }
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|(_, row)| row[column].len()).fold(NUMBER_WIDTH, usize::max));
    page.extend(rows.into_iter().map(|(tone, row)| {
        let cells = row.iter().zip(widths).enumerate().map(|(column, (cell, width))| {
            if column < names { format!("{cell:<width$}") } else { format!("{cell:>width$}") }
        });
        (tone, Vec::from_iter(cells).join("  "))
    }));
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// Three digits and a decimal prefix. Only nothing at all shows as 0.
fn rate(mut value: f64) -> String {
    if value <= 0.0 {
        return "0".to_owned();
    }
    let mut prefix = "";
    for larger in ["k", "M", "G", "T"] {
        if value >= 999.5 {
            (value, prefix) = (value / 1000.0, larger);
        }
    }
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{:.decimals$}{prefix}", value.max(0.01))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_keep_three_digits_across_each_step() {
        let values = [0.0, 0.001, 9.994, 9.996, 99.96, 999.4, 999.6, 10_240_000.0, 4e11];
        assert_eq!(values.map(rate), ["0", "0.01", "9.99", "10.0", "100", "999", "1.00k", "10.2M", "400G"]);
    }

    #[test]
    fn a_busy_link_fits_eighty_columns_and_one_that_is_down_says_so() {
        let busy = LinkRates { link: "internal".into(), up: true, sent_bps: 99.9e9, ..LinkRates::default() };
        let links = vec![busy, LinkRates { link: "655".into(), load: Some(0.97), ..LinkRates::default() }];
        let page = lay_out(&Reading { links, ..Reading::default() });
        assert!(page.iter().all(|(_, line)| line.len() <= 80), "{page:#?}");
        let troubles = Vec::from_iter(page.iter().filter(|(tone, _)| *tone == Tone::Trouble));
        assert!(matches!(troubles[..], [(_, line)] if line.starts_with("655 (down)") && line.contains("97%")));
    }
}
