//! Both sides of each limit on events, roots, key chains and profiles.

use fulmar_chain::signet::{
    EndpointCode, Event, MAX_DURATION, Profile, ProfileCode, ProofCode, Subscription, SubscriptionCode, Terms, Topic,
    TopicCode, Witness, WitnessCode,
};
use fulmar_wire::signet::KeyId;
use rand::RngExt;

use super::market::{Stamper, create_profile};
use super::world::{GENESIS, NOTIFIER, OPERATOR, PUBLISHER, Pay, RECIPIENT, World, script, tx};
use crate::script::call;

pub fn events_and_roots(w: &mut World) {
    w.refuses(NOTIFIER, tx!("proof::commit", vec![0u8; 31], w.clock()), ProofCode::BadHash);
    let topic = w.makes::<Topic>(PUBLISHER, tx!("topic::create_topic"));
    let publish = |w: &World, length| tx!("topic::publish", w.object(topic), vec![7u8; length], w.clock());
    w.refuses(PUBLISHER, publish(w, Event::MAX_DATA + 1), TopicCode::DataTooLong);
    w.succeeds(PUBLISHER, publish(w, Event::MAX_DATA));
    w.succeeds(PUBLISHER, publish(w, 0));
}

pub fn key_chains(w: &mut World) {
    use WitnessCode::*;
    let register = |[interval, delay, length]: [u64; 3], chain: u64| {
        tx!("witness::register_witness", 1u64, interval, delay, length, chain, vec![0u8; 32])
    };
    for timing in [[0, 1, 1], [1, 0, 1], [1, 1, 0], [1, MAX_DURATION + 1, 1], [2, 1, MAX_DURATION / 2 + 1]] {
        w.refuses(OPERATOR, register(timing, 0), BadSchedule);
    }
    w.refuses(OPERATOR, register([1 << 10, 1, 1 << 8], 1 << 30), ChainTooLate);
    w.succeeds(OPERATOR, register([1 << 10, 1, 1 << 8], (1 << 30) - 1));
    w.succeeds(OPERATOR, register([2, MAX_DURATION, MAX_DURATION / 2], 0));

    let (interval, delay) = (w.rng.random_range(1..5000), w.rng.random_range(1..5000));
    let witness = Stamper::register(w, interval, delay, 5);
    let chain = witness.first() + 2;
    w.refuses(NOTIFIER, witness.add_chain(w, chain), NotOwner);
    w.refuses(OPERATOR, tx!("witness::add_chain", w.object(witness.id), chain, vec![0u8; 33]), BadKeyLength);
    w.refuses(OPERATOR, witness.add_chain(w, witness.first()), ChainOrder);
    w.succeeds(OPERATOR, witness.add_chain(w, chain));
    w.refuses(OPERATOR, witness.add_chain(w, chain - 1), ChainOrder);

    let key = |index| KeyId { chain, index };
    let forge = |w: &World, index: u64, length| {
        tx!("witness::disclose", w.object(witness.id), chain, index, vec![1u8; length], w.clock())
    };
    w.at(witness.timing.release(key(2)) - 1);
    w.refuses(OPERATOR, witness.disclose(w, key(2)), TooEarly);
    w.at(w.now() + 1);
    w.refuses(OPERATOR, witness.disclose(w, KeyId { chain: chain - 1, index: 1 }), NoChain);
    w.refuses(OPERATOR, forge(w, 2, 31), BadKeyLength);
    w.refuses(OPERATOR, forge(w, 2, 32), WrongKey);
    w.succeeds(RECIPIENT, witness.disclose(w, key(2)));
    w.at(witness.timing.release(key(6)));
    w.refuses(OPERATOR, witness.disclose(w, key(2)), BadIndex);
    w.refuses(OPERATOR, forge(w, 6, 32), BadIndex);
    w.refuses(OPERATOR, forge(w, 5, 32), WrongKey);
    w.succeeds(OPERATOR, witness.disclose(w, key(5)));
}

pub fn longest_disclosure(w: &mut World) {
    let witness = Stamper::register(w, 10, 10, 300);
    let key = |index| KeyId { chain: witness.first(), index };
    w.at(GENESIS + 10_000);
    w.refuses(OPERATOR, witness.disclose(w, key(Witness::MAX_STEP + 1)), WitnessCode::BadIndex);
    w.succeeds(OPERATOR, witness.disclose(w, key(Witness::MAX_STEP)));
}

pub fn profiles(w: &mut World) {
    use ProfileCode::*;
    let good = Terms { fee: 0, deposit: 0, bond: 0, term: MAX_DURATION, sla: 1, window: 2, timeout: 1 };
    let source = w.address();
    let durations = [Terms { term: MAX_DURATION + 1, ..good }, Terms { timeout: 0, ..good }, Terms { sla: 2, ..good }];
    for terms in durations {
        w.refuses(NOTIFIER, create_profile(source, terms), BadTerms);
    }
    let n = 1u64;
    let no_host = tx!("profile::create_profile", n, vec![0u8; 8], 1u16, n, n, n, n, n, n + 1, n);
    w.refuses(NOTIFIER, no_host, EndpointCode::BadHost);
    let profile = w.makes::<Profile>(NOTIFIER, create_profile(source, good));

    for _ in 0..3 {
        let mut script = script();
        for _ in 0..11 {
            call!(script, "witness::register_witness", n, n, n, n, n, vec![0u8; 32]);
        }
        w.succeeds(OPERATOR, script);
    }
    let ids: Vec<_> = w.all::<Witness>().iter().map(|witness| witness.id).collect();
    let add = |w: &World, which: &[_]| {
        let mut script = script();
        for &id in which {
            call!(script, "profile::add_witness", w.object(profile), w.object(id));
        }
        script
    };
    w.refuses(OPERATOR, add(w, &ids[..1]), NotOwner);
    w.succeeds(NOTIFIER, add(w, &ids[..Profile::MAX_WITNESSES]));
    w.refuses(NOTIFIER, add(w, &ids[Profile::MAX_WITNESSES..]), TooManyWitnesses);
    w.succeeds(NOTIFIER, add(w, &ids[..1]));

    let subscribe = |w: &World, topics: usize, witnesses: usize| {
        let (topics, witnesses) = (ids[..topics].to_vec(), ids[..witnesses].to_vec());
        tx!("subscription::subscribe", w.object(profile), topics, witnesses, n, vec![0u8; 4], 1u16, Pay(0))
    };
    let (topics, witnesses) = (Subscription::MAX_TOPICS, Subscription::MAX_WITNESSES);
    w.refuses(RECIPIENT, subscribe(w, topics + 1, witnesses), SubscriptionCode::BadTopics);
    w.refuses(RECIPIENT, subscribe(w, topics, witnesses + 1), SubscriptionCode::BadWitnesses);
    w.succeeds(RECIPIENT, subscribe(w, topics, witnesses));
}
