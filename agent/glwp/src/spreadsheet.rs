//! A matrix as an admin writes it or a spreadsheet exports it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use csv::{ReaderBuilder, StringRecord, Trim};
use fulmar_keys::file::read_text;
use fulmar_wire::{Bandwidth, InterfaceId};

use crate::matrix::{MAX_INTERFACES, Matrix, MatrixError};

const SIZE_LIMIT: u64 = 2 << 20;
/// How many rows may come before the one that names the interfaces.
const MAX_TITLES: usize = 20;
const MAX_MARGIN: usize = 20;
const QUOTED: usize = 40;

impl Matrix {
    /// Reads a CSV file. `room` has every interface that may be named, with the most that its row and its column may
    /// each add up to.
    pub fn load(file: &Path, room: &BTreeMap<InterfaceId, Bandwidth>) -> Result<Self, MatrixError> {
        Self::from_csv(&read_text(file, SIZE_LIMIT)?, room)
    }

    /// The same, from the file's text.
    pub fn from_csv(text: &str, room: &BTreeMap<InterfaceId, Bandwidth>) -> Result<Self, MatrixError> {
        // A title may have numbers too, so a row whose numbers are interfaces goes first.
        let headers = b",;\t".iter().flat_map(|&delimiter| {
            let rows = rows(text, delimiter).take(MAX_TITLES).enumerate();
            rows.filter_map(move |(at, row)| {
                Some((!row.as_header()?.iter().all(|it| room.contains_key(it)), at, delimiter))
            })
        });
        let (_, titles, delimiter) = headers.min().ok_or(MatrixError::NoHeader)?;
        let mut rows = rows(text, delimiter).skip(titles).filter(|row| row.width() > 0);
        let header = rows.next().ok_or(MatrixError::NoHeader)?;
        if header.width() - 1 > MAX_INTERFACES {
            return Err(MatrixError::TooLarge(header.width() - 1));
        }
        let mut seen = BTreeSet::new();
        let egresses = (1..header.width()).map(|column| header.interface(column, room, &mut seen));
        let egresses = egresses.collect::<Result<Vec<_>, _>>()?;

        let (mut entries, mut totals, mut ingresses) = (Vec::new(), BTreeMap::new(), BTreeSet::new());
        for row in rows {
            let from = row.interface(0, room, &mut ingresses)?;
            if row.cells.len() < header.width() || row.width() > header.width() {
                let problem = format!("the row has {} cells, and the header {}", row.cells.len(), header.width());
                return Err(row.fault(row.cells.len().min(header.width()), problem));
            }
            for (column, &to) in (1..).zip(&egresses) {
                let fault = |problem| row.fault(column, format!("from interface {from} to {to}: {problem}"));
                let rate = read_rate(&row.cells[column], &header.cells[0]).map_err(fault)?;
                if from == to && rate != Bandwidth::ZERO {
                    return Err(fault("no path leaves by the interface that it came by, so write 0".to_owned()));
                }
                for (interface, way) in [(from, "in by"), (to, "out by")] {
                    let total: &mut u64 = totals.entry((interface, way)).or_default();
                    *total = total.saturating_add(rate.bps());
                    let (total, room) = (Bandwidth::from_bps(*total), room[&interface]);
                    if total > room {
                        return Err(fault(format!(
                            "with it, {total} go {way} interface {interface}, which has room for {room}; lower the \
                             entries or links.{interface}.reservable, or raise links.{interface}.rate"
                        )));
                    }
                }
                entries.push((from, to, rate));
            }
        }
        match (egresses.iter().position(|to| !ingresses.contains(to)), ingresses.difference(&seen).next()) {
            (Some(at), _) => Err(header.fault(at + 1, format!("interface {} has a column, and no row", egresses[at]))),
            (_, Some(from)) => Err(header.fault(header.width(), format!("interface {from} has a row, and no column"))),
            (None, None) => Ok(entries.into_iter().collect()),
        }
    }
}

struct Row {
    /// As a spreadsheet or an editor counts it.
    number: usize,
    /// The empty columns to the left of the table, which `cells` leaves out.
    margin: usize,
    cells: StringRecord,
}

fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = Row> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true).trim(Trim::All);
    // Text in memory cannot fail to be read.
    let records = || builder.from_reader(text.as_bytes()).into_records().map_while(Result::ok);
    // The last rows are the table's, and begin with an interface.
    let indents = Vec::from_iter(records().filter_map(|cells| cells.iter().position(|cell| !cell.is_empty())));
    let margin =
        indents.last_chunk().map(|&[one, other]| one.min(other)).filter(|&margin| margin <= MAX_MARGIN).unwrap_or(0);
    let (mut number, mut counted) = (1, 0);
    // A record's position is that of any empty lines before it.
    records().map(move |cells| {
        let after = &text[cells.position().map_or(0, |position| position.byte() as usize)..];
        let start = text.len() - after.trim_start_matches(['\r', '\n']).len();
        number += text[counted..start].replace("\r\n", "\n").matches(['\r', '\n']).count();
        counted = start;
        Row { number, margin, cells: cells.iter().skip(margin).collect() }
    })
}

impl Row {
    /// Its first two interfaces, if its first cell is free and two of the others are numbers.
    fn as_header(&self) -> Option<[InterfaceId; 2]> {
        let mut cells = self.cells.iter().map(|cell| cell.parse().ok().map(InterfaceId));
        let (corner, mut numbers) = (cells.next()?, cells.flatten());
        corner.is_none().then_some([numbers.next()?, numbers.next()?])
    }

    /// Without the empty cells at its end, which a spreadsheet adds.
    fn width(&self) -> usize {
        self.cells.len() - self.cells.iter().rev().take_while(|cell| cell.is_empty()).count()
    }

    fn interface(
        &self,
        column: usize,
        room: &BTreeMap<InterfaceId, Bandwidth>,
        seen: &mut BTreeSet<InterfaceId>,
    ) -> Result<InterfaceId, MatrixError> {
        let text = &self.cells[column];
        let problem = match text.parse().map(InterfaceId) {
            Err(_) => format!("{} is no interface; remove totals and notes from the table", quote(text)),
            Ok(interface) if !room.contains_key(&interface) => format!("topology.json has no interface {interface}"),
            Ok(interface) if !seen.insert(interface) => format!("interface {interface} is named twice"),
            Ok(interface) => return Ok(interface),
        };
        Err(self.fault(column, problem))
    }

    fn fault(&self, column: usize, problem: String) -> MatrixError {
        let column = self.margin + column;
        let letter = |number: usize| char::from(b'A' + (number % 26) as u8);
        let first = (column / 26).checked_sub(1).map(letter);
        let cell = format!("cell {}{}", String::from_iter(first.into_iter().chain([letter(column)])), self.number);
        MatrixError::Cell { cell, problem }
    }
}

/// `corner` is the header's first cell, which may end in the unit of bare numbers.
fn read_rate(cell: &str, corner: &str) -> Result<Bandwidth, String> {
    let (number, unit) =
        cell.split_at(cell.find(|c: char| !c.is_ascii_digit() && !".,".contains(c)).unwrap_or(cell.len()));
    if cell.starts_with(['-', '\u{2212}']) && cell.contains(|c: char| c.is_ascii_digit()) {
        return Err(format!("{} is negative", quote(cell)));
    }
    if unit.is_empty() && number.chars().all(|c| "0.,".contains(c)) {
        return Ok(Bandwidth::ZERO);
    }
    if let Some((whole, fraction)) = number.split_once(['.', ','])
        && fraction.len() == 3
        && (1..=3).contains(&whole.len())
        && !whole.starts_with('0')
    {
        return Err(format!(
            "{} may have a separator of thousands; write it with none, or not three decimals",
            quote(cell)
        ));
    }
    let mut words = corner.trim_end_matches([')', ']']).rsplit([' ', '(', '[']);
    let (common, before) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    let is_digit = |c: char| c.is_ascii_digit();
    if unit.is_empty() && (common.starts_with(is_digit) || before.ends_with(is_digit)) {
        return Err(format!("the corner, {}, has a number where a unit alone should end it", quote(corner)));
    }
    if unit.is_empty() && format!("1{common}").parse::<Bandwidth>().is_err() {
        return Err(format!("{} has no unit; give it one, or put one such as Mbit/s into the corner", quote(cell)));
    }
    let rate = format!("{}{}", number.replace(',', "."), if unit.is_empty() { common } else { unit }).parse();
    rate.map_err(|_| format!("{} is no whole number of bits a second, like 1.5 Mbit/s", quote(cell)))
}

fn quote(text: &str) -> String {
    format!("{:?}", String::from_iter(text.chars().take(QUOTED)))
}
