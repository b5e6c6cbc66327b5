//! A Move package beside its model: how to write its types and values in Move, and how to run tests in it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use fulmar_ledger::runtime::Package;
use serde::de::DeserializeOwned;
use sui_sdk_types::{Address, StructTag, TypeTag};

pub struct Contract {
    /// The folder in contracts/, and the package's named address.
    pub name: &'static str,
    pub model: Package,
    /// The modules with an `init`, in the model's order. Each has an `init_for_testing`.
    pub inits: &'static [&'static str],
    /// For each struct that keys a table: its name, the function that makes one, and the types of its fields.
    pub keys: &'static [(&'static str, &'static str, &'static [TypeTag])],
}

/// A run of `scripts/move test`.
pub struct Verdict {
    pub passed: Vec<String>,
    pub failed: Vec<String>,
    pub output: String,
}

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn take<T: DeserializeOwned>(bytes: &mut &[u8], length: usize) -> T {
    bcs::from_bytes(bytes.split_off(..length).unwrap()).unwrap()
}

fn take_length(bytes: &mut &[u8]) -> usize {
    let end = bytes.iter().position(|byte| byte & 0x80 == 0).unwrap();
    bytes.split_off(..=end).unwrap().iter().rfold(0, |length, byte| length << 7 | usize::from(byte & 0x7f))
}

pub fn bytes(bytes: &[u8]) -> String {
    format!("x\"{}\"", hex::encode(bytes))
}

impl Contract {
    pub fn source(&self, module: &str) -> String {
        fs::read_to_string(repository().join(format!("contracts/{}/sources/{module}.move", self.name))).unwrap()
    }

    /// The model's signatures leave the `TxContext` out.
    pub fn takes_context(&self, module: &str, function: &str) -> bool {
        let source = self.source(module);
        let (_, rest) = source.split_once(&format!(" fun {function}(")).unwrap();
        rest[..rest.find('{').unwrap()].contains("TxContext")
    }

    pub fn address(&self, address: Address) -> &'static str {
        match address {
            Address::TWO => "sui",
            _ if address == self.model.id() => self.name,
            _ => "std",
        }
    }

    pub fn type_name(&self, tag: &TypeTag) -> String {
        match tag {
            TypeTag::Vector(item) => format!("vector<{}>", self.type_name(item)),
            TypeTag::Struct(tag) => self.struct_name(tag),
            primitive => primitive.to_string(),
        }
    }

    pub fn struct_name(&self, tag: &StructTag) -> String {
        let name = format!("{}::{}::{}", self.address(*tag.address()), tag.module(), tag.name());
        let parameters: Vec<_> = tag.type_params().iter().map(|tag| self.type_name(tag)).collect();
        if parameters.is_empty() { name } else { format!("{name}<{}>", parameters.join(", ")) }
    }

    /// Takes a value off the front of `bcs`, and writes it as an expression.
    pub fn literal(&self, tag: &TypeTag, bcs: &mut &[u8]) -> String {
        match tag {
            TypeTag::Bool => take::<bool>(bcs, 1).to_string(),
            TypeTag::U8 => take::<u8>(bcs, 1).to_string(),
            TypeTag::U16 => take::<u16>(bcs, 2).to_string(),
            TypeTag::U32 => take::<u32>(bcs, 4).to_string(),
            TypeTag::U64 => take::<u64>(bcs, 8).to_string(),
            TypeTag::U128 => take::<u128>(bcs, 16).to_string(),
            TypeTag::Address => format!("@{}", take::<Address>(bcs, 32)),
            TypeTag::Vector(item) if **item == TypeTag::U8 => {
                let length = take_length(bcs);
                bytes(bcs.split_off(..length).unwrap())
            }
            TypeTag::Vector(item) => {
                let items: Vec<_> = (0..take_length(bcs)).map(|_| self.literal(item, bcs)).collect();
                format!("vector[{}]", items.join(", "))
            }
            TypeTag::Struct(tag) => {
                let key = self.keys.iter().find(|(name, ..)| *name == tag.name().as_str());
                let (_, function, fields) = key.unwrap_or_else(|| panic!("add {tag} to the contract's keys"));
                let fields: Vec<_> = fields.iter().map(|field| self.literal(field, bcs)).collect();
                format!("{function}({})", fields.join(", "))
            }
            other => panic!("the replay cannot write a {other}"),
        }
    }

    /// Runs generated modules, whose names start with `replay_`, against the package.
    pub fn test(&self, modules: &[String], folder: &Path) -> Verdict {
        fs::write(folder.join("support.move"), include_str!("support.move").replace("PACKAGE", self.name)).unwrap();
        for (index, module) in modules.iter().enumerate() {
            fs::write(folder.join(format!("{index}.move")), module).unwrap();
        }
        let mut command = Command::new(repository().join("scripts/move"));
        let run = command.args(["test", self.name, "--with"]).arg(folder).arg("replay_").output().unwrap();
        let output = String::from_utf8_lossy(&[run.stdout, run.stderr].concat()).into_owned();

        let named = |word: &str| -> Vec<String> {
            let lines = output.lines().filter(|line| line.starts_with("[ ") && line.contains(word));
            lines.filter_map(|line| Some(line.split_once("::replay_")?.1.to_owned())).collect()
        };
        Verdict { passed: named("PASS"), failed: named("FAIL"), output }
    }
}
