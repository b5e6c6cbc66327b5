//! The lives of subscriptions, with each rule met at the last millisecond that it allows and at the first it does not.

use fulmar_chain::signet::SubscriptionCode::*;
use fulmar_chain::signet::{Endpoint, Event, Profile, ProfileCode, ProofCode, Subscription, Terms, Topic, Witness};

use super::market::{Market, Proof, agree, claim, close, create_profile, propose, retract};
use super::world::{NOTIFIER, OPERATOR, PUBLISHER, Pay, RECIPIENT, World, script, tx};
use crate::script::call;

pub fn requests(w: &mut World) {
    let m = Market::open(w);
    let (Terms { fee, deposit, term, sla, .. }, [witness, _]) = (m.terms, m.witnesses);
    for (topics, witnesses, mist, code) in [
        (vec![], vec![witness.id], fee, BadTopics.into()),
        (vec![m.topic], vec![], fee, BadWitnesses.into()),
        (vec![m.topic], vec![witness.id; 2], fee, BadWitnesses.into()),
        (vec![m.topic], vec![witness.id], fee - 1, InsufficientPayment.into()),
        (vec![m.topic], vec![m.topic], fee, fulmar_chain::signet::Code::from(ProfileCode::UnknownWitness)),
    ] {
        let request = m.request(w, topics, witnesses, mist);
        w.refuses(RECIPIENT, request, code);
    }

    let [first, second, third] = [(); 3].map(|()| m.subscribe(w, RECIPIENT, &[witness]));
    w.refuses(NOTIFIER, retract(w, first), NotRecipient);
    w.refuses(NOTIFIER, close(w, first), NotActive);
    w.pays(RECIPIENT, retract(w, first), RECIPIENT, fee);
    w.refuses(NOTIFIER, m.accept(w, first, deposit), NotPending);

    let source = w.address();
    let other = Market { profile: w.makes::<Profile>(NOTIFIER, create_profile(source, m.terms)), ..m };
    w.refuses(NOTIFIER, other.accept(w, second, deposit), WrongProfile);
    w.refuses(RECIPIENT, m.accept(w, second, deposit), NotNotifier);
    w.refuses(NOTIFIER, m.accept(w, second, deposit - 1), InsufficientPayment);
    let registered: Witness = w.read(witness.id);
    w.at(registered.schedule().until - term - sla - 1);
    w.succeeds(NOTIFIER, m.accept(w, second, deposit));
    w.refuses(RECIPIENT, retract(w, second), NotPending);
    w.at(w.now() + 1);
    w.refuses(NOTIFIER, m.accept(w, third, deposit), ChainsTooShort);

    // After a gap, only the chains behind it count.
    w.succeeds(OPERATOR, witness.add_chain(w, registered.next + 1));
    w.succeeds(NOTIFIER, m.add_witnesses(w));
    w.at(witness.timing.start(registered.next + 1) - 1);
    w.refuses(NOTIFIER, m.accept(w, third, deposit), ChainsTooShort);
    w.at(w.now() + 1);
    w.succeeds(NOTIFIER, m.accept(w, third, deposit));
}

pub fn addresses(w: &mut World) {
    let m = Market::open(w);
    let witness = m.witnesses[0];
    let this = m.start(w, &[witness]);
    let (old, new) = (w.read::<Subscription>(this).addresses[0].endpoint.0, w.address());
    w.refuses(NOTIFIER, propose(w, this, new), NotRecipient);
    w.succeeds(RECIPIENT, propose(w, this, new));
    w.refuses(RECIPIENT, agree(w, this, new), NotNotifier);
    w.refuses(NOTIFIER, agree(w, this, old), NotProposed);
    w.at(w.now() + 100);
    w.succeeds(NOTIFIER, agree(w, this, new));

    // An event in the very millisecond of the move still belongs to the old address.
    let proofs = [(old, new), (new, old)].map(|(right, wrong)| {
        let (ts, event) = (w.now(), m.publish(w));
        let proofs = [right, wrong].map(|to| witness.prove_to(w, this, event, ts, 0, to));
        w.at(ts + 1);
        proofs
    });
    let ts = proofs[1][0].ts;
    w.at(witness.release(ts));
    for key in std::collections::BTreeSet::from([ts - 1, ts].map(|ts| witness.timing.key_at(ts))) {
        w.succeeds(OPERATOR, witness.disclose(w, key));
    }
    for [right, wrong] in proofs {
        w.succeeds(RECIPIENT, m.challenge(w, this, right.event));
        w.refuses(NOTIFIER, wrong.dispute(w), BadProof);
        w.pays(NOTIFIER, right.dispute(w), NOTIFIER, m.terms.bond);
    }

    // A notifier that is its own recipient can make every move in one transaction.
    let own = m.subscribe(w, NOTIFIER, &[witness]);
    let mut moves = m.accept(w, own, m.terms.deposit);
    for _ in 1..Subscription::MAX_ADDRESSES {
        let (isd_as, host, port) = Endpoint(w.address()).fields();
        call!(moves, "subscription::propose_address", w.object(own), isd_as, host.clone(), port);
        call!(moves, "subscription::accept_address", w.object(own), isd_as, host, port, w.clock());
    }
    w.succeeds(NOTIFIER, moves);
    w.refuses(NOTIFIER, propose(w, own, new), TooManyAddresses);
}

pub fn false_challenges(w: &mut World) {
    let m = Market::open(w);
    let (Terms { fee, deposit, bond, sla, window, .. }, [witness, stranger]) = (m.terms, m.witnesses);
    let this = m.start(w, &[witness]);

    // So far into an interval that every stamp which could count has the same key.
    let key = witness.timing.key_at(w.now() + witness.timing.interval());
    let ts = witness.timing.span(key).start + Subscription::SKEW + 1;
    w.at(ts);
    let [one, two] = [(); 2].map(|()| m.publish(w));
    let earliest = witness.prove(w, this, one, ts - Subscription::SKEW, 32);
    w.at(ts + sla);
    w.refuses(RECIPIENT, m.challenge(w, this, one), SlaRunning);
    w.at(ts + sla + 1);
    w.refuses(NOTIFIER, earliest.dispute(w), NoChallenge);
    w.refuses(NOTIFIER, m.challenge(w, this, one), NotRecipient);
    let short = tx!("subscription::challenge", w.object(this), w.object(one), Pay(bond - 1), w.clock());
    w.refuses(RECIPIENT, short, InsufficientPayment);
    let mut both = script();
    for event in [one, two] {
        call!(both, "subscription::challenge", w.object(this), w.object(event), Pay(bond + 1), w.clock());
    }
    w.succeeds(RECIPIENT, both);
    let deadline = w.read::<Subscription>(this).deadline(ts, w.now());

    w.at(witness.release(ts) - 1);
    let latest = witness.prove(w, this, two, ts + sla, 3);
    w.at(witness.release(ts));
    let forgeable = witness.prove(w, this, two, ts, 3);
    w.refuses(NOTIFIER, earliest.dispute(w), KeyUndisclosed);
    w.succeeds(OPERATOR, witness.disclose(w, key));
    for (proof, code) in [
        (Proof { witness: stranger.id, ..latest.clone() }, WrongWitness),
        (Proof { ts: earliest.ts - 1, ..earliest.clone() }, StampTooEarly),
        (Proof { ts: latest.ts + 1, ..latest.clone() }, StampTooLate),
        (forgeable, RootTooLate),
        (Proof { sides: latest.sides ^ 4, ..latest.clone() }, BadProof),
        (Proof { event: one, ..latest.clone() }, BadProof),
    ] {
        w.refuses(NOTIFIER, proof.dispute(w), code);
    }
    for (siblings, code) in [(vec![vec![0; 32]; 33], ProofCode::TooDeep), (vec![vec![0; 33]], ProofCode::BadHash)] {
        w.refuses(NOTIFIER, Proof { siblings, ..latest.clone() }.dispute(w), code);
    }
    w.pays(PUBLISHER, earliest.dispute(w), NOTIFIER, bond);
    w.refuses(NOTIFIER, earliest.dispute(w), NoChallenge);
    w.refuses(RECIPIENT, m.challenge(w, this, one), AlreadyChallenged);
    w.at(deadline);
    w.refuses(RECIPIENT, claim(w, this, two), DeadlineRunning);
    w.pays(NOTIFIER, latest.dispute(w), NOTIFIER, bond);

    w.at(w.read::<Subscription>(this).end + window);
    w.refuses(NOTIFIER, close(w, this), WindowOpen);
    w.at(w.now() + 1);
    w.refuses(RECIPIENT, claim(w, this, two), NoChallenge);
    w.pays(RECIPIENT, close(w, this), NOTIFIER, fee + deposit);
}

pub fn silence(w: &mut World) {
    let m = Market::open(w);
    let Terms { fee, deposit, bond, term, sla, window, .. } = m.terms;
    let other = Market { topic: w.makes::<Topic>(PUBLISHER, tx!("topic::create_topic")), ..m };
    let (begin, this) = (w.now(), m.start(w, &m.witnesses));
    let before = m.publish(w);
    w.at(begin + 1);
    let [first, foreign] = [&m, &other].map(|market| market.publish(w));
    w.at(begin + sla + 2);
    w.refuses(RECIPIENT, m.challenge(w, this, before), OutOfTerm);
    w.refuses(RECIPIENT, m.challenge(w, this, foreign), NotSubscribed);
    w.succeeds(RECIPIENT, m.challenge(w, this, first));

    w.at(begin + term);
    let [last, overlooked] = [(); 2].map(|()| m.publish(w));
    let proof = m.witnesses[1].prove(w, this, last, begin + term, 1);
    w.at(begin + term + 1);
    let after = m.publish(w);
    w.at(begin + term + window);
    w.refuses(RECIPIENT, m.challenge(w, this, after), OutOfTerm);
    w.succeeds(RECIPIENT, m.challenge(w, this, last));
    let deadline = w.read::<Subscription>(this).deadline(w.read::<Event>(last).ts, w.now());
    w.at(w.now() + 1);
    w.refuses(RECIPIENT, m.challenge(w, this, overlooked), WindowClosed);
    w.refuses(NOTIFIER, close(w, this), ChallengesOpen);

    w.at(deadline + 1);
    w.refuses(NOTIFIER, proof.dispute(w), DeadlinePassed);
    w.pays(NOTIFIER, claim(w, this, last), RECIPIENT, fee + deposit + 2 * bond);
    w.refuses(RECIPIENT, claim(w, this, first), NotActive);
}
