//! The consistency sub-protocol on one link: what we have told the neighbour, and what it has told us.

use std::collections::BTreeMap;
use std::time::Duration;

use fulmar_wire::glwp::{Announcement, Cell, Entry, Page, Refusal};
use fulmar_wire::{InterfaceId, IsdAs, UnixTime};
use serde::{Deserialize, Serialize};

use crate::Dropped;
use crate::schedule::{CHANGE_INTERVAL, GRACE, LONGEST_CHANGE};

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_millis(3200);
/// An announcement is repeated after all, for a neighbour that has lost its state.
const REPEAT: Duration = Duration::from_secs(60);

/// Where the neighbour is on a path.
#[derive(Clone, Copy, Debug)]
pub enum Side {
    Before,
    After,
}

/// The row and the column of a link in a neighbour's matrix.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Border {
    /// Its number for the link.
    interface: InterfaceId,
    /// By its other interface: what may come in by the link, and what may go out.
    cells: Vec<(InterfaceId, u64, u64)>,
}

/// An entry of a matrix, and the link's total in the same direction.
type Claim = (u64, u64);

impl Border {
    fn claim(&self, side: Side, other: InterfaceId) -> Claim {
        let rate = |&(_, inward, outward): &(_, u64, u64)| if matches!(side, Side::Before) { outward } else { inward };
        let entry = self.cells.iter().find(|cell| cell.0 == other).map_or(0, rate);
        (entry, self.cells.iter().map(rate).fold(0, u64::saturating_add))
    }

    /// With a total that overflows, every entry could pass for all of it.
    fn adds_up(&self) -> bool {
        let add = |(a, b): (u64, u64), cell: &(_, u64, u64)| a.checked_add(cell.1).zip(b.checked_add(cell.2));
        self.cells.iter().try_fold((0, 0), add).is_some()
    }
}

/// A neighbour's last two announcements.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Heard {
    pub neighbour: IsdAs,
    current: Border,
    previous: Option<Border>,
    /// When the current one holds: at its switch time, and not while a guarantee that we gave by the other lives.
    switch: UnixTime,
    /// When it came, if it was a change.
    changed: UnixTime,
    /// When the last guarantee that we gave through this neighbour ends.
    pub granted: UnixTime,
}

impl Heard {
    /// Holds a neighbour's hop values to what it has announced, and notes a guarantee until `expiry` if they agree.
    pub fn judge(&mut self, side: Side, entry: &Entry, expiry: UnixTime, now: UnixTime) -> Result<(), Refusal> {
        let (link, other, claim) = match side {
            Side::Before => (entry.hop.egress, entry.hop.ingress, (entry.values.m, entry.values.con)),
            Side::After => (entry.hop.ingress, entry.hop.egress, (entry.values.m, entry.values.div)),
        };
        let new = self.current.claim(side, other);
        let old = self.previous.as_ref().map_or(new, |border| border.claim(side, other));
        let is_new = claim == new && now + GRACE >= self.switch;
        let is_temporary = claim.0 <= old.0.min(new.0) && claim.1 >= old.1.max(new.1) && now < self.switch + GRACE;
        let is_old = claim == old && expiry <= self.switch;
        if link == self.current.interface && (is_new || is_temporary || is_old) {
            self.granted = self.granted.max(expiry);
            Ok(())
        } else if now < self.changed + GRACE {
            // The message may have set out before the change.
            Err(Refusal::NotReady)
        } else {
            Err(Refusal::Inconsistent)
        }
    }

    /// Takes a whole announcement, unless it is a change that comes too soon.
    fn update(&mut self, border: Border, switch: UnixTime, now: UnixTime) -> Result<(), Dropped> {
        // The same values with a new switch: we have missed a change, which it now takes back.
        let is_same = border == self.current;
        if is_same && (switch <= now || now < self.switch) {
            return Ok(());
        }
        if now.is_within(self.changed, CHANGE_INTERVAL) || now + GRACE < self.switch {
            return Err(Dropped::OverLimit);
        }
        // With no guarantee of ours out, the old values bind nobody, and may not be the ones that it is leaving.
        self.previous = Some(std::mem::replace(&mut self.current, border)).filter(|_| now < self.granted);
        (self.switch, self.changed) = (if is_same { switch } else { switch.max(self.granted) }, now);
        Ok(())
    }
}

/// What passes between the two ends of a link.
#[derive(Debug, Default)]
pub struct Neighbour {
    pub heard: Option<Heard>,
    /// Whether its hop values were last found inconsistent.
    pub is_inconsistent: bool,
    /// The pages of its latest announcement.
    arriving: Option<(Announcement, BTreeMap<u8, Vec<Cell>>)>,
    /// What it has to know, and when we began to tell it.
    telling: (Vec<Cell>, Option<UnixTime>),
    is_told: bool,
    acknowledged: UnixTime,
    /// When we last did, and how long we then wait.
    sent: (UnixTime, Duration),
}

impl Neighbour {
    pub fn with(heard: Option<Heard>) -> Self {
        Self { heard, ..Self::default() }
    }

    /// Whether it has acknowledged our values, and we have its.
    pub fn is_ready(&self) -> bool {
        self.is_told && self.heard.is_some()
    }

    /// Has it told of this row and column, unless it knows them.
    pub fn tell(&mut self, cells: Vec<Cell>) {
        if cells != self.telling.0 {
            (self.telling, self.is_told, self.sent) = ((cells, None), false, Default::default());
        }
    }

    /// The pages of our announcement, if it is due.
    pub fn announce(&mut self, interface: InterfaceId, switch: Option<UnixTime>, now: UnixTime) -> Vec<Page> {
        self.is_told &= now < self.acknowledged + 3 * REPEAT;
        let (last, pause) = self.sent;
        if now.is_within(last, pause) {
            return Vec::new();
        }
        self.sent = (now, if self.is_told { REPEAT } else { (2 * pause).clamp(FIRST_RETRY, LONGEST_RETRY) });
        let (cells, since) = &mut self.telling;
        *since = Some(since.map_or(now, |since| since.min(now)));
        let pages = cells.len().div_ceil(Page::CELLS).max(1) as u8;
        let of = Announcement { pages, interface, time: now, switch: switch.map_or(0, UnixTime::wire_secs) };
        let page = |number| cells.iter().skip(usize::from(number) * Page::CELLS).take(Page::CELLS).copied().collect();
        (0..pages).map(|number| Page { of, number, cells: Some(page(number)) }).collect()
    }

    pub fn acknowledged(&mut self, of: &Announcement) {
        if self.telling.1.is_some_and(|since| of.time >= since) {
            (self.is_told, self.acknowledged, self.sent.1) = (true, of.time, REPEAT);
        }
    }

    /// Takes a page that is fresh and authentic. Says whether it completes an announcement, which is then to be
    /// acknowledged.
    pub fn hear(&mut self, from: IsdAs, page: Page, now: UnixTime) -> Result<bool, Dropped> {
        let is_newer = |(of, _): &mut (Announcement, _)| page.of.time > of.time || now + GRACE < of.time;
        self.arriving.take_if(is_newer);
        let (of, pages) = self.arriving.get_or_insert((page.of, BTreeMap::new()));
        if *of != page.of || pages.contains_key(&page.number) {
            return Err(Dropped::Replayed);
        }
        pages.insert(page.number, page.cells.unwrap_or_default());
        if pages.len() < of.pages.into() {
            return Ok(false);
        }
        let cells = pages.values().flatten().map(|cell| (cell.other, cell.inward, cell.outward)).collect();
        let current = Border { interface: of.interface, cells };
        let switch = UnixTime::from_secs(of.switch.into()).min(now + LONGEST_CHANGE);
        if !current.adds_up() {
            return Err(Dropped::Malformed);
        } else if let Some(heard) = &mut self.heard {
            heard.update(current, switch, now)?;
        } else {
            let [changed, granted] = Default::default();
            self.heard = Some(Heard { neighbour: from, current, previous: None, switch, changed, granted });
        }
        // It has come up, so it need not wait for our backoff.
        if !self.is_told {
            self.sent.1 = self.sent.1.min(FIRST_RETRY);
        }
        Ok(true)
    }
}
