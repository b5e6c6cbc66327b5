//! What the application is told.

use std::time::Duration;

use fulmar_chain::Tx;
use fulmar_signet::recipient::{Config, Error, Recipient};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::json;

use super::world::{DUE, IDS, TERMS, World, address, kinds, packet, source};

#[tokio::test]
async fn a_notification_is_passed_on_once_also_across_a_restart() {
    let world = World::new().await;
    let recipient = world.open();
    let (ear, id) = (world.ear(&recipient), world.subscribe(&recipient).await);
    let event = world.publish(b"a \"b\"\n").await;
    assert!(world.tell(&ear, &event.notification()));
    assert!(!world.tell(&ear, &event.notification()));
    drop(recipient);

    let recipient = world.open();
    let line = json!({
        "number": 1, "kind": "notification", "subscription": id, "event": event.id, "topic": world.topic,
        "published_ms": event.ts, "received_ms": event.ts, "data": "a \"b\"\n", "data_hex": "61202262220a",
    });
    assert_eq!(world.settle(&recipient).await, [line]);
    let ear = world.ear(&recipient);
    for later in [DUE + 1, 2 * DUE] {
        world.wait(&ear, event.ts + later);
        assert!(!world.tell(&ear, &event.notification()));
        assert!(world.settle(&recipient).await.is_empty());
    }
}

#[tokio::test]
async fn a_false_notification_is_reported_and_does_not_hide_the_true_one() {
    let world = World::new().await;
    let recipient = world.open();
    let early = world.publish(b"before the term").await;
    let (ear, id) = (world.ear(&recipient), world.subscribe(&recipient).await);
    let event = world.publish(&[0xff]).await;
    let payloads = [[event.id.as_bytes(), b"forged"].concat(), vec![9; 40], id.as_bytes().to_vec()];
    for payload in payloads.iter().chain([&early.notification(), &event.notification()]) {
        assert!(world.tell(&ear, payload));
    }
    world.wait(&ear, event.ts + 2000);
    let lines = world.settle(&recipient).await;
    assert_eq!(
        (kinds(&lines), &lines[0]["data_hex"], lines[0].get("data")),
        (vec!["notification"], &json!("ff"), None)
    );

    world.wait(&ear, event.ts + 2001);
    let lines = world.settle(&recipient).await;
    assert_eq!(kinds(&lines), ["false"; 3]);
    assert_eq!(
        Vec::from_iter(lines.iter().map(|line| &line["reason"])),
        ["other_data", "no_such_event", "no_such_event"]
    );
    assert!(lines.iter().all(|line| line["source"] == json!(source()) && line.get("data_hex").is_none()));
}

#[tokio::test]
async fn only_a_whole_packet_from_the_notifier_to_this_address_counts() {
    let world = World::new().await;
    let recipient = world.open();
    let (ear, _) = (world.ear(&recipient), world.subscribe(&recipient).await);
    let (payload, to) = (world.publish(b"x").await.notification(), world.config.address);
    let hear = |bytes: &[u8]| ear.hear([(bytes, world.ledger.now_ms())], world.ledger.now_ms()).unwrap();
    assert!(!hear(&packet(address("1-ff00:0:111,10.0.0.1:31002"), to, &payload)));
    assert!(!hear(&packet(source(), address("1-ff00:0:113,10.0.0.2:31001"), &payload)));
    for payload in [&[0; 512][..], &[1; 31], &[1; 513]] {
        assert!(!hear(&packet(source(), to, payload)));
    }
    let good = packet(source(), to, &payload);
    assert!((0..good.len()).all(|len| !hear(&good[..len])));
    // The checksum covers all that follows the common header.
    let mut runner = TestRunner::new(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() });
    let damage = |(at, bits): (usize, u8)| {
        let mut bad = good.clone();
        bad[at] ^= bits;
        prop_assert!(!hear(&bad));
        Ok(())
    };
    runner.run(&(12..good.len(), 1..=255u8), damage).unwrap();
    assert!(hear(&good) && hear(&packet(source(), to, &[1; 512])));
}

#[tokio::test]
async fn after_a_long_absence_every_event_of_the_term_is_reported_in_order() {
    let world = World::new().await;
    let recipient = world.open();
    let id = world.subscribe(&recipient).await;
    let mut tx = Tx::new();
    (0..450).for_each(|n| IDS.calls(&mut tx).publish(world.topic, n.to_string().as_bytes()));
    world.other.send(&tx).await.unwrap();
    let end = world.reader().subscription(id).await.unwrap().end;
    for (time, data) in [(end, "450"), (end + 1, "after the term")] {
        world.ledger.set_time(time).unwrap();
        world.publish(data.as_bytes()).await;
    }
    world.ledger.set_time(end + TERMS.window + 1).unwrap();
    world.send(|calls| calls.close(id)).await;

    world.ear(&recipient);
    let mut lines = world.settle(&recipient).await;
    assert_eq!(lines.pop().unwrap(), json!({"number": 452, "kind": "ended", "subscription": id, "reason": "closed"}));
    assert_eq!(kinds(&lines), ["missing"; 451]);
    assert!(lines.iter().zip(0..).all(|(line, n)| line["data"] == n.to_string().as_str() && line["watched"] == false));
    assert!(world.settle(&recipient).await.is_empty());
}

fn shell(world: &World, script: &str) -> Config {
    let words = ["sh", "-c", &format!("cd \"$0\"; {script}"), world.folder.path().to_str().unwrap()];
    Config { output: None, command: Some(words.map(String::from).into()), ..world.config.clone() }
}

/// A recipient with one line to pass on.
async fn with_a_line(world: &World, data: &str) -> Recipient {
    let recipient = world.open();
    let (ear, _) = (world.ear(&recipient), world.subscribe(&recipient).await);
    world.tell(&ear, &world.publish(data.as_bytes()).await.notification());
    recipient.compare(world.wallet.client()).await.unwrap();
    recipient
}

#[tokio::test]
async fn a_command_gets_the_data_as_data_and_is_tried_again() {
    let (world, data) = (World::new().await, "$(touch run)`touch run`'; touch run\n{\"kind\": \"claimed\"}");
    let recipient = with_a_line(&world, data).await;
    let absent = Some(vec![world.file("absent").display().to_string()]);
    recipient.reload(&Config { command: absent, ..shell(&world, "") }).unwrap();
    assert!(matches!(recipient.pass_on().await, Err(Error::Command { .. })));

    recipient.reload(&shell(&world, "if [ -e tried ]; then cat >>taken; else touch tried; exit 1; fi")).unwrap();
    assert!(recipient.pass_on().await.unwrap() && !recipient.pass_on().await.unwrap());
    let lines = world.lines("taken");
    assert_eq!((kinds(&lines), lines[0]["data"].as_str()), (vec!["notification"], Some(data)));
    assert!(!world.file("run").exists() && !world.file("recipient/refused.jsonl").exists());
}

#[tokio::test]
async fn a_line_on_which_the_command_hangs_is_set_aside() {
    let world = World::new().await;
    let recipient = with_a_line(&world, "poison").await;
    recipient.reload(&Config { command_timeout: Duration::from_millis(20), ..shell(&world, "exec sleep 30") }).unwrap();
    assert!(recipient.pass_on().await.unwrap() && !recipient.pass_on().await.unwrap());
    assert_eq!(world.lines("recipient/refused.jsonl")[0]["data"], "poison");
}

#[tokio::test]
async fn a_flood_of_false_notifications_neither_fills_the_output_nor_delays_a_true_one() {
    let world = World::new().await;
    let recipient = world.open();
    let (ear, _) = (world.ear(&recipient), world.subscribe(&recipient).await);
    let now = world.ledger.now_ms();
    let forge = |n: u16| packet(source(), world.config.address, &n.to_be_bytes().repeat(16));
    let flood: Vec<_> = (1..=1100).map(forge).collect();
    ear.hear(flood.iter().map(|bytes| (&bytes[..], now)), now).unwrap();
    world.wait(&ear, now + 3000);
    for _ in 0..3 {
        recipient.compare(world.wallet.client()).await.unwrap();
    }
    world.tell(&ear, &world.publish(b"true").await.notification());
    assert_eq!(kinds(&world.settle(&recipient).await), [&["notification"][..], &["false"; 1000]].concat());
}
