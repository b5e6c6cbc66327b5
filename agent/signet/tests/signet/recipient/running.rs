//! The whole role, on loopback and by the machine's clock.

use std::net::UdpSocket;
use std::time::Duration;

use fulmar_chain::signet::Terms;
use fulmar_ledger::Time;
use fulmar_signet::recipient::Running;
use fulmar_wire::{ClockOffset, ScionSocketAddr};
use tokio::time::{sleep, timeout};

use super::world::{TERMS, World, kinds, packet, source};

async fn until(condition: impl Fn() -> bool) {
    while !condition() {
        sleep(Duration::from_millis(10)).await;
    }
}

#[tokio::test]
async fn it_prints_challenges_and_claims_by_itself_although_the_ledger_goes_away() {
    const AHEAD_MS: i64 = 3_600_000;
    let mut world = World::with(Time::System { offset_ms: AHEAD_MS }, Terms { sla: 3000, timeout: 100, ..TERMS }).await;
    let bind = || UdpSocket::bind("127.0.0.1:0").unwrap();
    let (router, free) = (bind(), bind().local_addr().unwrap());
    world.config.address = ScionSocketAddr::new(world.config.address.isd_as, free);
    let running = Running::start(world.open(), ClockOffset::from_nanos(AHEAD_MS * 1_000_000)).unwrap();
    assert!(Running::start(world.open(), ClockOffset::default()).unwrap_err().to_string().contains("cannot listen"));

    let story = async {
        world.subscribe(&world.open()).await;
        world.proxy.fail_now();
        let event = world.publish(b"told").await;
        router.send_to(&packet(source(), world.config.address, &event.notification()), free).unwrap();
        world.publish(b"untold").await;
        until(|| running.status().trouble.is_some()).await;
        world.proxy.restore();
        until(|| world.lines("lines").len() >= 4 && running.status().trouble.is_none()).await;
    };
    tokio::select! {
        never = running.run(&world.wallet) => match never {},
        outcome = timeout(Duration::from_secs(60), story) => outcome.unwrap(),
    }
    assert_eq!(kinds(&world.lines("lines")), ["notification", "missing", "challenged", "claimed"]);
    assert_eq!(running.status().counts["claimed"], 1);
}
