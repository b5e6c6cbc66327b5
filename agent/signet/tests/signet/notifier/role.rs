//! The whole role, with the contract as the judge.

use fulmar_chain::signet::{Deployment, State, Topic};
use fulmar_chain::testing::Cut;
use fulmar_chain::{Address, Mist};
use fulmar_signet::notifier::Standing::{self, Faulty, Late, Trusted};
use fulmar_signet::notifier::Status;

use super::network::Conduct::{Honest, Lying, Silent};
use super::network::DELAY;
use super::world::{TERMS, World, recipient};

fn standing(world: &World, status: &Status) -> Vec<Standing> {
    let of = |id: &Address| status.witnesses.iter().find(|it| it.id == *id).map(|it| it.standing);
    world.witnesses.iter().filter_map(of).collect()
}

fn complains(status: &Status, of: &str) -> bool {
    status.troubles.values().any(|trouble| trouble.contains(of))
}

async fn commit(world: &World, roots: u64) {
    world.end_interval();
    world.until("roots", |it| it.roots == roots).await;
}

#[tokio::test]
async fn it_commits_a_window_in_one_transaction_defeats_challenges_and_gets_its_deposit_back() {
    let (world, subscription) = World::subscribed().await;
    let before = world.owner().client().balance(world.owner().address()).await.unwrap();
    let mut events = Vec::new();
    for _ in 0..5 {
        events.push(world.publish().await);
    }
    world.until_retries("proofs", |it| it.proofs == 10).await;
    commit(&world, 2).await;
    world.defends(subscription, &events).await;
    world.pass(TERMS.term + TERMS.window);
    world.until("the end", |it| it.closed == 1).await;

    let status = world.status();
    assert_eq!((status.audited, status.bad_stamps, status.disputes, status.unproved), (10, 0, 5, 0));
    assert_eq!(world.proxy.transactions().len(), 4, "accept, commit, dispute and close");
    let gained = world.owner().client().balance(world.owner().address()).await.unwrap() - before;
    let due = TERMS.deposit + TERMS.fee + 5 * TERMS.bond;
    assert!((due - Mist::PER_SUI / 2..=due + Mist::PER_SUI / 2).contains(&gained), "{gained}");
}

#[tokio::test]
async fn with_no_witness_left_it_loses_its_deposit_and_says_so() {
    let (world, subscription) = World::subscribed().await;
    *world.conduct.lock().unwrap() = [Silent; 2];
    let event = world.publish().await;
    world.until("an attempt", |it| it.sent > 0).await;
    world.pass(TERMS.sla + 1);
    world.call(|it| it.challenge(subscription, event, TERMS.bond)).await;
    world.until("despair", |it| it.unproved == 1 && complains(it, "has no proof for event")).await;
    world.pass(TERMS.window);
    world.call(|it| it.claim(subscription, event)).await;
    world.until("the loss", |it| (it.lost, it.subscriptions) == (1, 0)).await;
}

#[tokio::test]
async fn an_event_during_an_outage_is_sent_on_return() {
    let (mut world, subscription) = World::subscribed().await;
    world.kill();
    let event = world.publish().await;
    world.pass(TERMS.sla);
    world.start();
    world.until("a proof at the last moment", |it| it.proofs == 1).await;
    commit(&world, 1).await;
    world.defends(subscription, &[event]).await;
}

#[tokio::test]
async fn a_restart_after_each_step_loses_nothing_and_repeats_nothing() {
    let (mut world, subscription) = World::subscribed().await;
    let event = world.publish().await;
    world.until_retries("proofs", |it| it.proofs == 2).await;
    world.kill();
    world.start();
    commit(&world, 2).await;
    world.kill();
    world.start();
    world.pass(1);
    world.disclose().await;
    world.until("the audit", |it| it.audited == 2).await;
    world.kill();
    world.start();
    world.pass(2 * super::network::INTERVAL);
    world.defends(subscription, &[event]).await;
    assert_eq!(world.seen.lock().unwrap().iter().filter(|seen| seen.1 == event).count(), 2);
    assert_eq!(world.proxy.transactions().len(), 3, "accept, commit and dispute");
}

#[tokio::test]
async fn a_root_whose_answer_was_lost_is_found_after_its_key_is_out() {
    let (mut world, subscription) = World::subscribed().await;
    let event = world.publish().await;
    world.until_retries("proofs", |it| it.proofs == 2).await;
    world.proxy.fail(Cut::Answer);
    world.end_interval();
    world.until("the cut", |_| world.proxy.cuts() == 1).await;
    assert_eq!(world.status().roots, 0);
    world.kill();
    world.pass(TERMS.sla);
    world.proxy.restore();
    world.start();
    world.defends(subscription, &[event]).await;
    assert_eq!((world.status().roots, world.status().sent), (2, 0));
}

#[tokio::test]
async fn proofs_whose_root_came_too_late_are_made_again() {
    for cut in [None, Some(Cut::Request)] {
        let (mut world, subscription) = World::subscribed().await;
        let event = world.publish().await;
        world.until_retries("proofs", |it| it.proofs == 2).await;
        if let Some(cut) = cut {
            world.proxy.fail(cut);
            world.end_interval();
            world.until("the cut", |_| world.proxy.cuts() == 1).await;
            world.kill();
        } else {
            world.kill();
            world.end_interval();
        }
        world.pass(1);
        world.proxy.restore();
        world.start();
        world.until_retries("new proofs", |it| it.missed_roots == 2 && it.proofs == 2).await;
        commit(&world, 2).await;
        world.defends(subscription, &[event]).await;
    }
}

#[tokio::test]
async fn it_waits_out_a_ledger_that_is_away() {
    let (world, subscription) = World::subscribed().await;
    world.proxy.fail_now();
    let event = world.publish().await;
    world.until("the complaint", |it| it.troubles.contains_key("reading the chain")).await;
    world.proxy.restore();
    world.until_retries("proofs", |it| it.proofs == 2).await;
    commit(&world, 2).await;
    world.defends(subscription, &[event]).await;
}

#[tokio::test]
async fn an_event_that_an_outage_hid_for_its_whole_sla_is_counted() {
    let (world, _) = World::subscribed().await;
    world.proxy.fail_now();
    world.until("the complaint", |it| it.troubles.contains_key("reading the chain")).await;
    world.publish().await;
    world.pass(TERMS.sla + 1);
    world.proxy.restore();
    world.until("the count", |it| (it.unproved, it.sent) == (1, 0)).await;
}

#[tokio::test]
async fn a_witness_that_lies_or_keeps_its_key_is_avoided_and_the_other_wins_the_dispute() {
    for (conduct, discloses, expected) in [(Lying, true, Faulty), (Honest, false, Late)] {
        let (mut world, subscription) = World::subscribed().await;
        (*world.conduct.lock().unwrap(), world.discloses) = ([conduct, Honest], [discloses, true]);
        let event = world.publish().await;
        world.until_retries("proofs", |it| it.proofs == 2).await;
        commit(&world, 2).await;
        world.defends(subscription, &[event]).await;
        world.until("the verdict", |it| standing(&world, it) == [expected, Trusted]).await;

        let next = world.publish().await;
        world.until("one more proof", |it| it.proofs == 3 && it.in_flight == 0).await;
        assert_eq!(world.seen.lock().unwrap().iter().filter(|seen| seen.1 == next).count(), 1);
        if expected == Late {
            world.discloses = [true, false];
            world.disclose().await;
            world.until("the pardon", |it| standing(&world, it) == [Trusted; 2]).await;
        }
    }
}

#[tokio::test]
async fn it_stakes_nothing_on_a_witness_whose_probe_does_not_verify() {
    let mut world = World::new().await;
    (world.config.min_witnesses, *world.conduct.lock().unwrap()) = (2, [Lying, Honest]);
    world.start();
    let subscription = world.subscribe(world.config.topics[0], recipient(1)).await;
    world.answer_probes().await;
    world.release_keys().await;
    world.until("the verdict", |it| standing(&world, it) == [Faulty, Trusted]).await;
    // The round that gave the verdict is over once a later one has run.
    world.proxy.fail_now();
    world.until("a later round", |it| it.troubles.contains_key("reading the clock")).await;
    assert!(world.proxy.transactions().is_empty() && !world.status().troubles.contains_key("subscriptions"));

    world.kill();
    world.proxy.restore();
    world.config.min_witnesses = 1;
    world.start();
    world.until_retries("acceptance on the other's word", |it| it.subscriptions == 1).await;
    assert_eq!(world.subscription(subscription).await.state, State::Active);
}

#[tokio::test]
async fn it_accepts_only_what_it_can_reach_serve_and_afford() {
    let (mut world, _) = World::subscribed().await;
    let (topic, foreign) = (world.config.topics[0], world.call(|it| it.create_topic()).await);
    let refused = [
        world.subscribe(Deployment::LOCAL.created::<Topic>(&foreign).unwrap(), recipient(2)).await,
        world.subscribe(topic, "0-9,10.0.9.1:31001".parse().unwrap()).await,
    ];
    world.kill();
    world.subscribe(topic, recipient(3)).await;
    let usual = world.config.clone();
    for key in ["max_subscriptions", "gas_reserve"] {
        match key {
            "max_subscriptions" => world.config.max_subscriptions = 1,
            _ => world.config.gas_reserve = Mist(80 * Mist::PER_SUI),
        }
        world.start();
        world.until_retries(key, |it| complains(it, key)).await;
        world.kill();
        world.config = usual.clone();
    }
    world.start();
    world.until_retries("acceptance", |it| (it.subscriptions, it.pending) == (2, 1)).await;
    for subscription in refused {
        assert_eq!(world.subscription(subscription).await.state, State::Pending);
    }

    world.kill();
    world.config.topics.push(world.subscription(refused[0]).await.topics[0]);
    world.start();
    world.until_retries("the new topic", |it| it.subscriptions == 3).await;
}

#[tokio::test]
async fn each_event_goes_to_the_address_of_its_time() {
    let (mut world, subscription) = World::subscribed().await;
    world.kill();
    let early = world.publish().await;
    world.call(|it| it.propose_address(subscription, recipient(2))).await;
    world.start();
    world.until_retries("the move", |it| (it.subscriptions, it.pending, it.proofs) == (1, 0, 2)).await;
    world.pass(1);
    let late = world.publish().await;
    world.until_retries("proofs", |it| it.proofs == 4).await;
    for (event, to) in [(early, recipient(1)), (late, recipient(2))] {
        assert!(world.seen.lock().unwrap().iter().filter(|seen| seen.1 == event).all(|seen| seen.0 == to));
    }
    commit(&world, 2).await;
    world.pass(DELAY);
    world.defends(subscription, &[early, late]).await;
}

#[tokio::test]
async fn a_profile_with_another_address_ends_it() {
    let mut world = World::new().await;
    world.config.listen.port += 1;
    let error = world.open().run(&world.owner()).await.unwrap_err().to_string();
    assert!(error.contains(":31000, and this is") && error.contains("notifier.listen"), "{error}");
}
