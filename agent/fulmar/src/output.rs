//! Results on standard output.

use std::io::{self, Write};

use serde::Serialize;

/// Prints one JSON value on a line.
pub fn json(value: &impl Serialize) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string(value)?)?)
}

/// Prints rows under a header, in columns as wide as their content.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> io::Result<()> {
    let mut table = tabwriter::TabWriter::new(io::stdout().lock());
    for row in [header.map(str::to_owned)].into_iter().chain(rows) {
        writeln!(table, "{}", row.join("\t"))?;
    }
    table.flush()
}

/// A cell for a value that may be absent.
pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}
