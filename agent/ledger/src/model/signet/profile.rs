//! A notifier's offer.

use fulmar_chain::signet::ProfileCode::*;
use fulmar_chain::signet::{MAX_DURATION, Profile, ProfileCreated, Schedule, Terms, VERSION, Witness, WitnessAdded};

use super::{PACKAGE, endpoint, witness};
use crate::move_types;
use crate::runtime::{Address, Ctx, Module, Result, ensure};

move_types!(PACKAGE, "profile":
    Profile has key;
    ProfileCreated has copy, drop;
    WitnessAdded has copy, drop;
);

pub fn module() -> Module {
    Module::new("profile").function("create_profile", create_profile).function("add_witness", add_witness)
}

#[expect(clippy::too_many_arguments, reason = "the Move function's")]
fn create_profile(
    ctx: &mut Ctx,
    isd_as: u64,
    host: Vec<u8>,
    port: u16,
    fee: u64,
    deposit: u64,
    bond: u64,
    term: u64,
    sla: u64,
    window: u64,
    timeout: u64,
) -> Result<()> {
    let source = endpoint(isd_as, &host, port)?;
    ensure([term, sla, window, timeout].iter().all(|ms| (1..=MAX_DURATION).contains(ms)) && window > sla, BadTerms)?;
    let terms = Terms { fee, deposit, bond, term, sla, window, timeout };
    let (id, owner, subscriptions) = (ctx.new_id(), ctx.sender(), ctx.table());
    ctx.emit(&ProfileCreated { profile: id, owner });
    ctx.share(Profile { id, version: VERSION, owner, source, terms, witnesses: Vec::new(), subscriptions });
    Ok(())
}

fn add_witness(ctx: &mut Ctx, profile: &mut Profile, witness: &Witness) -> Result<()> {
    ensure_version(profile)?;
    ensure(ctx.sender() == profile.owner, NotOwner)?;
    let schedule = witness::schedule(witness)?;
    if let Some(copy) = profile.witnesses.iter_mut().find(|copy| copy.witness == witness.id) {
        *copy = schedule;
    } else {
        ensure(profile.witnesses.len() < Profile::MAX_WITNESSES, TooManyWitnesses)?;
        profile.witnesses.push(schedule);
    }
    ctx.emit(&WitnessAdded { profile: profile.id, witness: witness.id });
    Ok(())
}

pub fn schedule_of(profile: &Profile, witness: Address) -> Result<Schedule> {
    ensure_version(profile)?;
    Ok(*profile.schedule_of(witness).ok_or(UnknownWitness)?)
}

pub fn ensure_version(profile: &Profile) -> Result<()> {
    ensure(profile.version == VERSION, WrongVersion)
}
