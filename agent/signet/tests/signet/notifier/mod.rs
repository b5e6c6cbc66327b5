//! The notifier.

mod courier;
mod network;
mod role;
mod routes;
mod store;
mod world;

use fulmar_chain::Address;
use fulmar_signet::notifier::Config;

const MANUAL: &str = include_str!("../../../../../docs/notifier.md");

fn config() -> Config {
    let config = Config::new("0-1,10.0.1.1:31000".parse().unwrap(), Address::TWO, vec![Address::THREE]);
    Config { daemon: Some("127.0.0.1:30255".into()), ..config }
}

#[test]
fn each_fault_of_the_configuration_is_refused_by_its_key() {
    config().validate().unwrap();
    for (key, config) in [
        ("listen", Config { listen: "0-1,0.0.0.0:31000".parse().unwrap(), ..config() }),
        ("daemon", Config { daemon: None, ..config() }),
        ("daemon", Config { paths: Some("paths".into()), ..config() }),
        ("topics", Config { topics: Vec::new(), ..config() }),
        ("min_witnesses", Config { min_witnesses: 5, ..config() }),
        ("max_subscriptions", Config { max_subscriptions: 100_001, ..config() }),
    ] {
        let error = config.validate().unwrap_err().to_string();
        assert!(error.starts_with(&format!("notifier.{key}")), "{error}");
    }
}

#[test]
fn the_manual_names_every_key_and_every_field_of_the_status() {
    let status = fulmar_signet::notifier::Status::default();
    for value in [serde_json::json!(config()), serde_json::json!(status)] {
        for key in value.as_object().unwrap().keys() {
            assert!(MANUAL.contains(&format!("`{key}`")), "{key}");
        }
    }
}
