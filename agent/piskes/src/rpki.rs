//! Reads the JSON and CSV exports of RPKI validators: which AS may use which prefix.
//!
//! The maximum length of a record is about routes, and is left out.

use std::cell::Cell;
use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

pub use fulmar_dataplane::guard::Roa;
use fulmar_wire::UnixTime;
use ipnet::IpNet;
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// The largest export that is read, in bytes.
pub const SIZE_LIMIT: u64 = 512 << 20;
/// The most records in an export.
pub const RECORD_LIMIT: usize = 2_000_000;
/// The longest record, in bytes, give or take a buffer.
const RECORD_SIZE_LIMIT: usize = 1 << 20;
/// The same for what JSON has before its records, and for what it has after them.
const REST_SIZE_LIMIT: usize = 32 << 20;

/// What an export says at some moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Export {
    /// The records that hold, in order and each once.
    pub roas: Vec<Roa>,
    /// How many had expired.
    pub expired: usize,
    /// When the first of the others expires, in Unix seconds.
    pub next_expiry: Option<u64>,
}

/// An export cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct RpkiError {
    path: PathBuf,
    problem: Problem,
}

/// What is wrong with an export.
#[derive(Debug, thiserror::Error)]
pub enum Problem {
    /// The system refused.
    #[error("cannot read it: {0}")]
    Read(#[from] io::Error),
    /// It is past a limit.
    #[error("it is past the limit of {} MiB or {RECORD_LIMIT} records", SIZE_LIMIT >> 20)]
    TooLarge,
    /// It is a folder, a pipe or a device.
    #[error("it is not a regular file")]
    NotAFile,
    /// A validator that has failed writes such a file, which would turn the check off.
    #[error("it has no records; see whether the validator has finished its first run")]
    Empty,
    /// It breaks its format.
    #[error("it is not a validator's JSON or CSV export: {0}")]
    Invalid(String),
}

#[derive(Deserialize)]
#[serde(try_from = "Fields")]
struct Record(Roa, Option<u64>);

#[derive(Deserialize)]
struct Fields {
    asn: Asn,
    prefix: String,
    expires: Option<u64>,
}

/// rpki-client writes `1`, and Routinator `"AS1"`.
#[derive(Deserialize)]
#[serde(untagged, expecting = "an AS number")]
enum Asn {
    Number(u32),
    Text(String),
}

impl TryFrom<Fields> for Record {
    type Error = &'static str;

    // No message quotes the file, which may be a key that was named by mistake.
    fn try_from(Fields { asn, prefix, expires }: Fields) -> Result<Self, Self::Error> {
        let asn = match asn {
            Asn::Number(number) => number,
            Asn::Text(text) => text.strip_prefix("AS").unwrap_or(&text).parse().or(Err("expected an AS number"))?,
        };
        let prefix = prefix.parse::<IpNet>().or(Err("expected a prefix"))?.trunc();
        Ok(Self(Roa { prefix, asn }, expires))
    }
}

impl Export {
    /// Reads a file.
    pub fn load(path: &Path, now: UnixTime) -> Result<Self, RpkiError> {
        let load = || match path.metadata()? {
            file if !file.is_file() => Err(Problem::NotAFile),
            file if file.len() > SIZE_LIMIT => Err(Problem::TooLarge),
            _ => Self::parse(File::open(path)?.take(SIZE_LIMIT), now),
        };
        load().map_err(|problem| RpkiError { path: path.to_owned(), problem })
    }

    /// Reads an export in whichever format it has.
    pub fn parse(source: impl Read, now: UnixTime) -> Result<Self, Problem> {
        let left = &Cell::new(REST_SIZE_LIMIT);
        let mut source = BufReader::with_capacity(1 << 16, Rationed { source, left });
        let start = source.fill_buf()?;
        let text = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start).trim_ascii_start();
        let (skipped, is_json) = (start.len() - text.len(), text.starts_with(b"{"));
        source.consume(skipped);
        let records = if is_json { json(source, left) } else { csv(source, left) }?;
        if records.is_empty() {
            return Err(Problem::Empty);
        }

        let mut export = Self::default();
        for Record(roa, expires) in records {
            if expires.is_some_and(|end| UnixTime::from_secs(end.min(u32::MAX.into())) <= now) {
                export.expired += 1;
            } else {
                export.roas.push(roa);
                export.next_expiry = export.next_expiry.into_iter().chain(expires).min();
            }
        }
        export.roas.sort_unstable();
        export.roas.dedup();
        Ok(export)
    }
}

/// Fails once `left` is spent. Both parsers hold a whole record in memory, so it is renewed for each.
struct Rationed<'a, R> {
    source: R,
    left: &'a Cell<usize>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.left.get() == 0 {
            let (record, rest) = (RECORD_SIZE_LIMIT >> 20, REST_SIZE_LIMIT >> 20);
            let problem =
                format!("it is past the limit of {record} MiB for a record, or {rest} MiB beside the records");
            return Err(io::Error::other(problem));
        }
        let count = self.source.read(buffer)?;
        self.left.set(self.left.get().saturating_sub(count));
        Ok(count)
    }
}

/// Takes `roas` from an object, with what is left of a [`Rationed`].
struct Document<'a>(&'a Cell<usize>);

impl<'de> Visitor<'de> for Document<'_> {
    type Value = Vec<Record>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut records = None;
        while let Some(key) = map.next_key::<String>()? {
            if key != "roas" {
                map.next_value::<IgnoredAny>()?;
            } else if records.replace(map.next_value_seed(Records(self.0))?).is_some() {
                return Err(de::Error::duplicate_field("roas"));
            }
        }
        records.ok_or_else(|| de::Error::missing_field("roas"))
    }
}

struct Records<'a>(&'a Cell<usize>);

impl<'de> DeserializeSeed<'de> for Records<'_> {
    type Value = Vec<Record>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Vec<Record>, D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for Records<'_> {
    type Value = Vec<Record>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a list of records")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Vec<Record>, A::Error> {
        let mut records = Vec::new();
        self.0.set(RECORD_SIZE_LIMIT);
        while let Some(record) = list.next_element::<Record>()? {
            if records.len() == RECORD_LIMIT {
                return Err(de::Error::custom(Problem::TooLarge));
            }
            records.push(record);
            self.0.set(RECORD_SIZE_LIMIT);
        }
        self.0.set(REST_SIZE_LIMIT);
        Ok(records)
    }
}

fn json(source: BufReader<impl Read>, left: &Cell<usize>) -> Result<Vec<Record>, Problem> {
    let mut parser = serde_json::Deserializer::from_reader(source);
    let records = (&mut parser).deserialize_map(Document(left));
    records.and_then(|records| parser.end().map(|()| records)).map_err(|error| Problem::Invalid(error.to_string()))
}

fn csv(source: impl Read, left: &Cell<usize>) -> Result<Vec<Record>, Problem> {
    left.set(RECORD_SIZE_LIMIT);
    let rows = csv::ReaderBuilder::new().has_headers(false).flexible(true).trim(csv::Trim::All).from_reader(source);
    let mut records = Vec::new();
    for row in rows.into_records() {
        let row = row.map_err(|error| Problem::Invalid(error.to_string()))?;
        left.set(RECORD_SIZE_LIMIT);
        if row.iter().all(str::is_empty) || (records.is_empty() && row.get(0) == Some("ASN")) {
            continue;
        }
        let record = || {
            // A row that lacks its trust anchor was cut off, perhaps within its prefix.
            if row.len() < 4 {
                return Err("expected ASN,IP Prefix,Max Length,Trust Anchor");
            }
            let expires = row.get(4).filter(|field| !field.is_empty()).map(str::parse).transpose();
            let expires = expires.or(Err("expected an expiry in Unix seconds"))?;
            Record::try_from(Fields { asn: Asn::Text(row[0].to_owned()), prefix: row[1].to_owned(), expires })
        };
        let line = row.position().map_or(0, csv::Position::line);
        records.push(record().map_err(|problem| Problem::Invalid(format!("{problem} at line {line}")))?);
        if records.len() > RECORD_LIMIT {
            return Err(Problem::TooLarge);
        }
    }
    Ok(records)
}
