//! Lists longer than a page or a batch, and events across an outage.

use std::time::Duration;

use fulmar_chain::hummingbird::{Deployment, Registry, RootCap};
use fulmar_chain::{Account, Coin, Config, StructTag, Tx, Wake, Wallet, Watch};
use fulmar_ledger::Options;
use tokio::time::timeout;

use crate::{PAYEE, SUI, World};

/// A world whose account may set the registry's roots.
async fn administered() -> (World, Wallet) {
    let admin = Account::generate().unwrap();
    let world = World::with(Options { admin: admin.address(), ..Options::default() }).await;
    world.ledger.fund(admin.address(), 100 * SUI).unwrap();
    let wallet = Wallet::new(world.client(), admin, world.journal.path());
    (world, wallet)
}

/// Emits one event.
async fn clear_roots(admin: &Wallet) {
    let ids = Deployment::default();
    let cap = admin.client().owned::<RootCap>(admin.address(), &ids.tag::<RootCap>()).await.unwrap()[0].id;
    let mut tx = Tx::new();
    let arguments = vec![tx.object(ids.registry), tx.read_only(cap), tx.pure(&1u16), tx.pure::<[Vec<u8>]>(&[])];
    tx.call(ids.package, "registry", "set_roots", arguments);
    admin.send(&tx).await.unwrap();
}

async fn next(watch: &mut Watch) -> Wake {
    timeout(Duration::from_secs(60), watch.next()).await.unwrap()
}

#[tokio::test]
async fn long_lists_are_read_whole_and_in_order() {
    let world = World::new().await;
    for amounts in [1..=400, 401..=800, 801..=1100] {
        let mut tx = Tx::new();
        let coins = amounts.map(|mist| tx.coin(mist)).collect();
        tx.transfer(coins, PAYEE);
        world.wallet().send(tx.skip_simulation()).await.unwrap();
    }
    let mut coins = world.client().owned::<Coin>(PAYEE, &StructTag::gas_coin()).await.unwrap();
    coins.sort_by_key(|coin| coin.value.balance);
    assert!(coins.iter().map(|coin| coin.value.balance).eq(1..=1100));

    let mut ids: Vec<_> = coins.iter().map(|coin| coin.id).collect();
    let mut expected: Vec<_> = coins.into_iter().map(Some).collect();
    ids.insert(77, PAYEE);
    expected.insert(77, None);
    assert_eq!(world.client().objects::<Coin>(&ids).await.unwrap(), expected);
}

#[tokio::test]
async fn a_balance_leaves_out_what_is_not_in_coins() {
    let world = World::new().await;
    let address = world.account.address();
    world.ledger.chain().address_balances.insert(address, 7 * SUI);
    assert_eq!(world.client().balance(address).await.unwrap(), 100 * SUI);
}

#[tokio::test]
async fn a_table_is_read_by_key_and_whole() {
    let (world, ids) = (World::new().await, Deployment::default());
    let (wallet, client) = (world.wallet(), world.client());
    let mut tx = Tx::new();
    let market = tx.object(ids.market);
    tx.call(ids.package, "market", "register_seller", vec![market]);
    wallet.send(&tx).await.unwrap();

    let sellers = client.object::<fulmar_chain::hummingbird::Market>(ids.market).await.unwrap().value.sellers;
    let found = client.entries(&sellers, ids.package, &[PAYEE, wallet.address()]).await.unwrap();
    assert_eq!(found.iter().map(Option::is_some).collect::<Vec<_>>(), [false, true]);
    let all = client.all_entries(&sellers).await.unwrap();
    assert_eq!(all.iter().map(|(seller, _)| *seller).collect::<Vec<_>>(), [wallet.address()]);

    let error = client.object::<Registry>(fulmar_chain::CLOCK).await.unwrap_err().to_string();
    assert!(error.contains("check the URL and the ids"), "{error}");
}

#[tokio::test]
async fn a_watch_reports_a_gap_and_goes_on() {
    let (world, admin) = administered().await;
    let mut watch = Config::at(world.proxy.url()).client().unwrap().watch(Deployment::default().package, "registry");
    for _ in 0..2 {
        assert_eq!(next(&mut watch).await, Wake::Resumed);
        clear_roots(&admin).await;
        assert!(matches!(next(&mut watch).await, Wake::Event(event) if event.tag.name().as_str() == "RootsSet"));

        world.proxy.fail_now();
        clear_roots(&admin).await;
        assert!(timeout(Duration::from_millis(200), watch.next()).await.is_err());
        world.proxy.restore();
    }
}
