//! Keeping paths at hand.

use std::sync::mpsc::{Receiver, channel};

use fulmar_endhost::Path;
use fulmar_endhost::source::{PathSource, SourceError};
use fulmar_signet::notifier::{Sources, Wanted};
use fulmar_wire::{IsdAs, UnixTime};

use super::network::{BYSTANDER, FAR, HOME, START, WITNESSES, path};

/// Gives each answer once, to whichever AS is asked for.
struct Script(Receiver<Vec<Path>>);

impl PathSource for Script {
    fn paths(&mut self, _: IsdAs, _: UnixTime) -> Result<Vec<Path>, SourceError> {
        Ok(self.0.try_recv()?)
    }
}

fn via(transit: &[IsdAs]) -> Path {
    path(transit, "10.0.1.254:30001".parse().unwrap())
}

fn sources(answers: Vec<Vec<Path>>) -> Sources {
    let (give, take) = channel();
    answers.into_iter().for_each(|answer| give.send(answer).unwrap());
    Sources::new(Box::new(Script(take)), Vec::new())
}

fn paths(sources: &mut Sources, now: UnixTime) -> Vec<Path> {
    sources.routes(now).0[&FAR].iter().map(|route| route.path.clone()).collect()
}

#[test]
fn an_as_with_a_deposit_at_stake_is_asked_for_first() {
    let (mut sources, now) = (sources(vec![vec![via(&WITNESSES)]]), UnixTime::from_millis(START));
    let wanted = Wanted { destinations: [(HOME, false), (FAR, true)].into(), witnesses: WITNESSES.into() };
    assert_eq!(sources.refresh(&wanted, now), Some(Ok(())));
    assert_eq!(paths(&mut sources, now), [via(&WITNESSES)]);
    assert!(sources.refresh(&wanted, now).unwrap().unwrap_err().starts_with("cannot get paths to 0-1"));
    assert_eq!(sources.refresh(&wanted, now), None);
}

#[test]
fn a_path_through_a_witness_is_neither_crowded_out_nor_withdrawn_before_it_expires() {
    let ([a, b], good) = (WITNESSES, via(&WITNESSES[..1]));
    let crowd = |through| Vec::from_iter((10..110).map(|n| via(&[through, IsdAs(n)])));
    let mut sources =
        sources(vec![[crowd(BYSTANDER), crowd(b), vec![good.clone()]].concat(), crowd(BYSTANDER), crowd(a)]);
    let wanted = Wanted { destinations: [(FAR, true)].into(), witnesses: WITNESSES.into() };
    for (minute, count) in [(0, 17), (1, 17), (2, 33)] {
        let now = UnixTime::from_millis(START + minute * 60_000);
        assert_eq!(sources.refresh(&wanted, now).unwrap().is_ok(), minute != 1);
        let paths = paths(&mut sources, now);
        assert!(paths.contains(&good) && paths.len() == count, "{} at minute {minute}", paths.len());
    }
    assert!(paths(&mut sources, good.expiry()).is_empty());
}
