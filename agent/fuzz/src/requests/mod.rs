//! gRPC in both directions, and what is kept on the chain.

mod answers;
mod grpc;
mod key_server;
mod ledger;
mod objects;
mod world;

use crate::Parser;

pub const PARSERS: &[Parser] = &[
    Parser { name: "ledger-request", run: ledger::request, seeds: ledger::request_seeds },
    Parser { name: "transaction", run: ledger::transaction, seeds: ledger::transaction_seeds },
    Parser { name: "ledger-answer", run: answers::ledger, seeds: answers::ledger_seeds },
    Parser { name: "daemon-answer", run: answers::daemon, seeds: answers::daemon_seeds },
    Parser { name: "object", run: objects::object, seeds: objects::object_seeds },
    Parser { name: "delivery", run: objects::delivery, seeds: objects::delivery_seeds },
    Parser { name: "key-request", run: key_server::request, seeds: key_server::request_seeds },
    Parser { name: "key-answer", run: key_server::answer, seeds: key_server::answer_seeds },
];
