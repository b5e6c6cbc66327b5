//! Turns a recording into `test_scenario` tests.
//!
//! `run_N` repeats step N's commands, and `check_N` compares what they left with the ledger, byte for byte. The test
//! `whole` runs and checks every success. Each failure has a test `abort_N`, which first runs the successes before it.

use std::collections::HashMap;

use fulmar_ledger::runtime::Mode;
use sui_sdk_types::{Address, Argument, Command, Digest, Event, Input, MoveCall, Object, Owner, TypeTag};

use crate::contract::{Contract, bytes};
use crate::record::{Objects, Outcome, Recording, Step};
use crate::script::CLOCK;

/// More than any recorded transaction makes.
const MAX_NEW_IDS: u64 = 64;

const SCENARIO: &str = "s: &mut sui::test_scenario::Scenario";

struct Translator<'a> {
    contract: &'a Contract,
    /// The last known state of every object so far.
    objects: Objects,
    /// Where each id came from: a transaction, and a count within it.
    origins: HashMap<Address, (Digest, u64)>,
}

fn function(head: &str, lines: &[String]) -> String {
    format!("{head} {{\n    {}\n}}\n\n", lines.join("\n    "))
}

/// The module `replay_NAME`.
pub fn translate(contract: &Contract, name: &str, recording: &Recording) -> String {
    let mut translator = Translator { contract, objects: Objects::new(), origins: HashMap::new() };
    let package = contract.name;
    let mut module =
        format!("#[test_only, allow(all)]\nmodule {package}::replay_{name};\n\nuse {package}::replay;\n\n");
    let test = |head: &str, lines: &[String]| {
        let begin = "let mut scenario = sui::test_scenario::begin(@0x0); let s = &mut scenario;".to_owned();
        function(head, &[&[begin], lines, &["scenario.end();".to_owned()]].concat())
    };

    let (mut whole, mut so_far) = (Vec::new(), String::new());
    for (n, step) in recording.steps.iter().enumerate() {
        module += &function(&format!("fun run_{n}({SCENARIO})"), &translator.run(step));
        let up_to_here = [format!("{so_far} run_{n}(s);")];
        match &step.outcome {
            Outcome::Success { written, events } => {
                module += &function(&format!("fun check_{n}({SCENARIO})"), &translator.check(n, step, written, events));
                module += &function(&format!("fun up_to_{n}({SCENARIO})"), &up_to_here);
                so_far = format!("up_to_{n}(s);");
                whole.push(format!("run_{n}(s); check_{n}(s);"));
            }
            Outcome::Abort(abort) => {
                let location = format!("{}::{}", contract.address(abort.package), abort.module);
                let expected = format!("expected_failure(abort_code = {}, location = {location})", abort.code);
                module += &test(&format!("#[test, {expected}]\nfun abort_{n}()"), &up_to_here);
            }
        }
    }

    whole.push("s.next_tx(@0x0);".to_owned());
    whole.extend(recording.objects.iter().map(|object| translator.compare(recording.steps.len(), object)));
    module + &test("#[test]\nfun whole()", &whole)
}

fn variable(argument: Argument) -> String {
    match argument {
        Argument::Input(index) => format!("in{index}"),
        Argument::Result(command) => format!("out{command}_0"),
        Argument::NestedResult(command, index) => format!("out{command}_{index}"),
        Argument::Gas => panic!("the replay can only split coins off the gas coin, and merge them into it"),
    }
}

impl Translator<'_> {
    fn run(&self, step: &Step) -> Vec<String> {
        let Step { sender, digest, time_ms, .. } = step;
        let mut lines = vec![format!("let clock = replay::begin(s, @{sender}, {}, {time_ms});", bytes(digest.inner()))];
        match &step.script {
            Some(script) => lines.extend(self.commands(&script.inputs, &script.commands)),
            None => lines.extend(
                self.contract
                    .inits
                    .iter()
                    .map(|module| format!("{}::{module}::init_for_testing(s.ctx());", self.contract.name)),
            ),
        }
        lines.push("clock.destroy_for_testing();".to_owned());
        lines
    }

    fn commands(&self, inputs: &[Input], commands: &[Command]) -> Vec<String> {
        let (mut lines, mut returns) = (Vec::new(), Vec::new());
        for (index, input) in inputs.iter().enumerate() {
            let id = match input {
                Input::ImmutableOrOwned(reference) => *reference.object_id(),
                Input::Shared(shared) if shared.object_id() != CLOCK => shared.object_id(),
                _ => continue,
            };
            let object = &self.objects[&id];
            let (take, give) = match object.owner() {
                Owner::Shared(_) => ("shared", "sui::test_scenario::return_shared"),
                Owner::Immutable => ("immutable", "sui::test_scenario::return_immutable"),
                _ => ("from_sender", "s.return_to_sender"),
            };
            let type_ = self.contract.struct_name(object.as_struct().unwrap().object_type());
            lines.push(format!("let mut in{index} = s.take_{take}_by_id<{type_}>(object::id_from_address(@{id}));"));
            returns.push((Argument::Input(index as u16), format!("{give}(in{index});")));
        }

        let mut moved = Vec::new();
        for (index, command) in commands.iter().enumerate() {
            let mut operands = Operands { contract: self.contract, inputs, moved: &mut moved };
            let (expression, results) = operands.command(command);
            let results: Vec<_> = (0..results).map(|result| format!("mut out{index}_{result}")).collect();
            lines.push(format!("let ({}) = {expression};", results.join(", ")));
        }
        lines.extend(returns.into_iter().filter(|(input, _)| !moved.contains(input)).map(|(_, line)| line));
        lines
    }

    fn check(&mut self, n: usize, step: &Step, written: &[Object], events: &[Event]) -> Vec<String> {
        self.origins.extend((0..MAX_NEW_IDS).map(|n| (Address::derive_id(step.digest, n), (step.digest, n))));
        self.objects.extend(written.iter().map(|object| (object.object_id(), object.clone())));

        let mut lines = Vec::new();
        for (position, event) in events.iter().enumerate() {
            let index = events[..position].iter().filter(|earlier| earlier.type_ == event.type_).count();
            let type_ = self.contract.struct_name(&event.type_);
            lines.push(format!("replay::event<{type_}>({n}, {index}, {});", bytes(&event.contents)));
        }
        let owned = written.iter().filter(|object| matches!(object.owner(), Owner::Address(_))).count();
        let shared = written.iter().filter(|object| matches!(object.owner(), Owner::Shared(_))).count();
        // The runner counts a frozen input as frozen anew when it is given back.
        let inputs = step.script.iter().flat_map(|script| &script.inputs).filter_map(|input| match input {
            Input::ImmutableOrOwned(reference) => self.objects.get(reference.object_id()),
            _ => None,
        });
        let frozen = inputs.chain(written).filter(|object| *object.owner() == Owner::Immutable).count();
        lines.push(format!("replay::end(s, {n}, {}, {owned}, {shared}, {frozen});", events.len()));
        lines.extend(written.iter().map(|object| self.compare(n, object)));
        lines
    }

    fn compare(&self, n: usize, object: &Object) -> String {
        let value = object.as_struct().unwrap();
        let (type_, contents) = (self.contract.struct_name(value.object_type()), bytes(value.contents()));
        match object.owner() {
            Owner::Address(owner) => format!("replay::owned<{type_}>(s, {n}, @{owner}, {contents});"),
            Owner::Shared(_) => format!("replay::shared<{type_}>(s, {n}, {contents});"),
            Owner::Immutable => format!("replay::frozen<{type_}>(s, {n}, {contents});"),
            Owner::Object(table) => {
                let [key, entry] = value.object_type().type_params() else { panic!("{type_} is no table entry") };
                let types = [key, entry].map(|tag| self.contract.type_name(tag)).join(", ");
                let (digest, count) = self.origins[table];
                let mut rest = &value.contents()[Address::LENGTH..];
                let key = self.contract.literal(key, &mut rest);
                format!("replay::entry<{types}>({n}, {}, {count}, {key}, {});", bytes(digest.inner()), bytes(rest))
            }
            other => panic!("the replay does not know the owner {other:?}"),
        }
    }
}

/// Writes commands, and notes what they take by value.
struct Operands<'a> {
    contract: &'a Contract,
    inputs: &'a [Input],
    moved: &'a mut Vec<Argument>,
}

impl Operands<'_> {
    /// The command as an expression, and how many results it has. The test runner has no gas coin, so what is split
    /// off it is minted, and what is merged into it is burnt.
    fn command(&mut self, command: &Command) -> (String, usize) {
        let block = |statements: Vec<String>| (format!("{{ {} }}", statements.concat()), 0);
        match command {
            Command::MoveCall(call) => self.call(call),
            Command::TransferObjects(transfer) => {
                let to = self.pass(transfer.address, Mode::Value, &TypeTag::Address);
                let send = |&object| format!("transfer::public_transfer({}, {to});", self.take(object));
                block(transfer.objects.iter().map(send).collect())
            }
            Command::SplitCoins(split) => {
                let function = match split.coin {
                    Argument::Gas => "sui::coin::mint_for_testing<sui::sui::SUI>".to_owned(),
                    coin => format!("{}.split", variable(coin)),
                };
                let part = |&amount| format!("{function}({}, s.ctx())", self.pass(amount, Mode::Value, &TypeTag::U64));
                let parts: Vec<_> = split.amounts.iter().map(part).collect();
                (format!("({})", parts.join(", ")), parts.len())
            }
            Command::MergeCoins(merge) => {
                let join = |&part| match merge.coin {
                    Argument::Gas => format!("{}.burn_for_testing();", self.take(part)),
                    coin => format!("{}.join({});", variable(coin), self.take(part)),
                };
                block(merge.coins_to_merge.iter().map(join).collect())
            }
            other => panic!("the replay cannot write {other:?}"),
        }
    }

    /// Arguments are passed as the model's signature says, so the compiler holds that to Move's as well.
    fn call(&mut self, call: &MoveCall) -> (String, usize) {
        let (contract, module, name) = (self.contract, call.module.as_str(), call.function.as_str());
        let function = contract.model.function(module, name).unwrap();
        let given = call.arguments.iter().zip(&function.parameters);
        let mut arguments: Vec<_> = given.map(|(&argument, p)| self.pass(argument, p.mode, &p.type_.tag)).collect();
        arguments.extend(contract.takes_context(module, name).then(|| "s.ctx()".to_owned()));
        (format!("{}::{module}::{name}({})", contract.name, arguments.join(", ")), function.returns.len())
    }

    fn pass(&mut self, argument: Argument, mode: Mode, tag: &TypeTag) -> String {
        let input = if let Argument::Input(index) = argument { self.inputs.get(usize::from(index)) } else { None };
        let value = match input {
            Some(Input::Pure(value)) => self.contract.literal(tag, &mut value.as_slice()),
            Some(Input::Shared(shared)) if shared.object_id() == CLOCK => "clock".to_owned(),
            _ if mode == Mode::Value => self.take(argument),
            _ => variable(argument),
        };
        match mode {
            Mode::Value => value,
            Mode::Ref => format!("&{value}"),
            Mode::Mut => format!("&mut {value}"),
        }
    }

    fn take(&mut self, argument: Argument) -> String {
        self.moved.push(argument);
        variable(argument)
    }
}
