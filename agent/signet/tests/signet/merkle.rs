//! The tree over stamps.

use fulmar_signet::merkle::Tree;
use fulmar_wire::signet::{ChainKey, Message};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[test]
fn three_stamps_have_the_root_that_the_contract_expects() {
    let (from, to) = ("1-ff00:0:111,10.0.0.1:31000".parse().unwrap(), "1-ff00:0:112,10.0.0.2:31001".parse().unwrap());
    let (message, key) = (Message::new(from, to, &[0xee; 32]), ChainKey::from_bytes([0x11; 32]).stamp_key());
    let leaves = [5, 6, 7].map(|ms| 1_800_000_000_000 + ms).map(|ts| message.leaf(ts, &key.tag(&message, ts)));
    let tree = Tree::new(leaves.to_vec()).unwrap();
    assert_eq!(hex::encode(tree.root()), "0ca5be233133922062c8dc7d4f5ba17750965e41d4c28c57ba8a9fc0af01c270");
    let odd = tree.branch(2).unwrap();
    assert_eq!((odd.siblings.len(), odd.sides), (1, 1));
    assert!(Tree::new(Vec::new()).is_none());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_branch_leads_to_the_root_from_its_own_leaf_only(count in 1..70u8) {
        let tree = Tree::new((0..count).map(|n| [n; 32]).collect()).unwrap();
        for n in 0..count {
            let branch = tree.branch(n.into()).unwrap();
            prop_assert_eq!(branch.root([n; 32]), tree.root());
            prop_assert_ne!(branch.root([n + 1; 32]), tree.root());
        }
        prop_assert!(tree.branch(count.into()).is_none());
    }
}
