//! A ledger with the package and four parties, whose money is counted after every transaction.

use std::collections::BTreeMap;
use std::net::IpAddr;

use fulmar_chain::signet::{Code, Deployment, State, Subscription};
use fulmar_chain::{Coin, Named};
use fulmar_ledger::model::signet::package;
use fulmar_wire::{IsdAs, ScionSocketAddr};
use rand::RngExt;
use rand::rngs::StdRng;
use serde::de::DeserializeOwned;
use sui_sdk_types::{Address, Argument, Command, Object};

use crate::record::{FUNDS, Outcome, Quota, Recorder, decode};
use crate::script::{CLOCK, Pass, Script};

pub const PUBLISHER: Address = Address::from_static("0xa");
pub const OPERATOR: Address = Address::from_static("0xb");
pub const NOTIFIER: Address = Address::from_static("0xc");
pub const RECIPIENT: Address = Address::from_static("0xd");
pub const PARTIES: [Address; 4] = [PUBLISHER, OPERATOR, NOTIFIER, RECIPIENT];
pub const GENESIS: u64 = 1_800_000_000_000;

/// A transaction of one call, with arguments as for `call!`.
macro_rules! tx {
    ($($call:tt)+) => {{
        let mut script = $crate::signet::world::script();
        $crate::script::call!(script, $($call)+);
        script
    }};
}
pub(crate) use tx;

pub fn script() -> Script {
    Script::new(Deployment::LOCAL.package)
}

/// A coin split off the gas. What the call leaves of it goes back.
pub struct Pay(pub u64);

impl Pass for Pay {
    fn pass(self, script: &mut Script) -> Argument {
        script.split(Argument::Gas, self.0)
    }
}

pub struct World {
    pub recorder: Recorder,
    pub rng: StdRng,
}

impl World {
    pub fn new(rng: StdRng) -> Self {
        Self { recorder: Recorder::new(package(), &PARTIES, GENESIS), rng }
    }

    pub fn now(&self) -> u64 {
        self.recorder.now_ms
    }

    #[track_caller]
    pub fn at(&mut self, now_ms: u64) {
        assert!(now_ms >= self.now(), "the story goes back in time");
        self.recorder.now_ms = now_ms;
    }

    pub fn object(&self, id: Address) -> &Object {
        &self.recorder.objects[&id]
    }

    pub fn clock(&self) -> &Object {
        self.object(CLOCK)
    }

    pub fn read<T: DeserializeOwned>(&self, id: Address) -> T {
        decode(self.object(id))
    }

    pub fn all<T: Named + DeserializeOwned>(&self) -> Vec<T> {
        self.recorder.all(T::NAME).map(decode).collect()
    }

    pub fn bytes(&mut self, length: usize) -> Vec<u8> {
        (0..length).map(|_| self.rng.random()).collect()
    }

    pub fn address(&mut self) -> ScionSocketAddr {
        let rng = &mut self.rng;
        let ip = if rng.random() { IpAddr::from(rng.random::<[u8; 4]>()) } else { rng.random::<[u8; 16]>().into() };
        ScionSocketAddr { isd_as: IsdAs(rng.random()), ip, port: rng.random() }
    }

    /// Returns whether the transaction succeeded.
    pub fn attempt(&mut self, sender: Address, mut script: Script, quota: &mut Quota) -> bool {
        for (index, command) in (0..).zip(script.transaction.commands.clone()) {
            if matches!(command, Command::SplitCoins(_)) {
                script.merge(Argument::Gas, Argument::Result(index));
            }
        }
        let succeeded = self.recorder.run(sender, script, quota);

        let mut money = i128::from(self.recorder.fees);
        money += self.recorder.all("Coin").map(|coin| i128::from(decode::<Coin>(coin).balance)).sum::<i128>();
        for Subscription { state, terms, open, funds, .. } in self.all() {
            let owed = match state {
                State::Pending => terms.fee,
                State::Active => terms.fee + terms.deposit + open * terms.bond,
                State::Retracted | State::Claimed | State::Closed => 0,
            };
            assert_eq!(funds, owed, "a subscription that is {state:?} does not hold what it owes");
            money += i128::from(funds);
        }
        assert_eq!(money, PARTIES.len() as i128 * i128::from(FUNDS), "coins are not conserved");
        succeeded
    }

    fn outcome(&mut self, sender: Address, script: Script) -> Result<Vec<Object>, (String, u64)> {
        self.attempt(sender, script, &mut Quota { each: 1, kept: BTreeMap::new() });
        match self.recorder.last() {
            Outcome::Success { written, .. } => Ok(written.clone()),
            Outcome::Abort(abort) => Err((abort.module.clone(), abort.code)),
        }
    }

    /// Returns what the transaction wrote.
    #[track_caller]
    pub fn succeeds(&mut self, sender: Address, script: Script) -> Vec<Object> {
        self.outcome(sender, script).expect("the transaction was to succeed")
    }

    /// Returns the id of the one `T` that the transaction wrote.
    #[track_caller]
    pub fn makes<T: Named>(&mut self, sender: Address, script: Script) -> Address {
        let tag = Deployment::LOCAL.tag::<T>();
        let written = self.succeeds(sender, script);
        written.iter().find(|object| *object.as_struct().unwrap().object_type() == tag).unwrap().object_id()
    }

    /// The transaction succeeds, and makes one coin: of `mist`, for `payee`.
    #[track_caller]
    pub fn pays(&mut self, sender: Address, script: Script, payee: Address, mist: u64) {
        let written = self.succeeds(sender, script);
        let coins = written.iter().filter_map(|object| {
            Some((crate::record::owner(object)?, fulmar_ledger::runtime::Coin::of(object)?.value))
        });
        assert_eq!(coins.collect::<Vec<_>>(), [(payee, mist)]);
    }

    #[track_caller]
    pub fn refuses(&mut self, sender: Address, script: Script, code: impl Into<Code>) {
        let code = code.into();
        assert_eq!(self.outcome(sender, script).err(), Some((code.module().to_owned(), code.number())), "{code}");
    }
}
