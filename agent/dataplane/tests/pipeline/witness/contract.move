/// The head of the module that contract.rs generates. It runs among the tests of contracts/signet.
#[test_only]
module signet::from_xdp;

use signet::world;

/// Defeats a challenge of the event at 10,000 with a stamp's leaf, which comes from outside.
fun defend(source: vector<u8>, destination: vector<u8>, event: address, data: vector<u8>, ts: u64, leaf: vector<u8>) {
    let mut world = world::new();
    world.offer(source, 300_000, 5000, 200_000, 20_000);
    world.register(60_000, 30_000, 10).by(@0xa).add_witness(0);
    world.subscribe(vector[0], vector[0]);
    world.by(@0xa).accept();
    world.by(@0xb).propose(destination);
    world.by(@0xa).accept_host(destination);
    // The id was stamped beforehand. It is that of the first object of transaction 64, whose digest is its number.
    while (world.ctx().digest()[0] < 63) { world.by(@0xe); };
    world.at(10_000).publish(0, data);
    std::unit_test::assert_eq!(object::id_address(world.event(0)), event);

    world.at(20_000).by(@0xb).challenge(0);
    world.commit(leaf).at(90_000).disclose(0, 1).dispute(0, 0, ts - world::time(0));
    world.expect_funds(3, 0, 1010);
    world.end();
}
