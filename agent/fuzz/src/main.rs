//! The fuzz targets; see `docs/fuzzing.md`.

mod files;
mod input;
mod keys;
mod libfuzzer;
mod packets;
mod pipeline;
mod requests;

// Compiled in from their own crates, which do not export them. They expect each other at the root.
#[allow(unused)]
#[path = "../../fulmar/src/config/mod.rs"]
mod config;
#[allow(unused)]
#[path = "../../dataplane/tests/pipeline/draft.rs"]
mod draft;
#[allow(unused)]
#[path = "../../fulmar/src/exit.rs"]
mod exit;
#[allow(unused)]
#[path = "../../dataplane/tests/pipeline/fixture.rs"]
mod fixture;
#[path = "../../dataplane/tests/pipeline/model.rs"]
mod model;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use fulmar_router::topology;

use crate::files::configuration as daemon;

/// Something that reads untrusted bytes.
struct Parser {
    name: &'static str,
    /// Panics if a rule is broken. Says whether the input got past the checks, which some seed must.
    run: fn(&[u8]) -> bool,
    seeds: fn() -> Vec<Vec<u8>>,
}

/// Parsers that share a corpus. The first byte of an input picks one, so a new one goes at the end.
type Target = &'static [Parser];

const TARGETS: [(&str, Target); 4] = [
    ("pipeline", pipeline::PARSERS),
    ("packets", packets::PARSERS),
    ("files", files::PARSERS),
    ("requests", requests::PARSERS),
];

/// The parser that an input picks, and whether it accepted the rest.
fn run(target: Target, input: &[u8]) -> Option<(&'static str, bool)> {
    let (&number, rest) = input.split_first()?;
    target.get(usize::from(number)).map(|parser| (parser.name, (parser.run)(rest)))
}

fn sow(target: Target, corpus: &Path) -> anyhow::Result<()> {
    fs::create_dir_all(corpus)?;
    for (number, parser) in (0..).zip(target) {
        let seeds = (parser.seeds)();
        for (index, seed) in seeds.iter().enumerate() {
            fs::write(corpus.join(format!("seed-{}-{index}", parser.name)), [&[number], &seed[..]].concat())?;
        }
        ensure!(seeds.iter().any(|seed| (parser.run)(seed)), "{} accepts none of its seeds", parser.name);
    }
    Ok(())
}

fn replay(target: Target, files: impl Iterator<Item = PathBuf>) -> anyhow::Result<()> {
    let mut tally = BTreeMap::<_, (usize, usize)>::new();
    for file in files {
        if let Some((name, is_accepted)) = run(target, &fs::read(&file).with_context(|| file.display().to_string())?) {
            let (inputs, accepted) = tally.entry(name).or_default();
            (*inputs, *accepted) = (*inputs + 1, *accepted + usize::from(is_accepted));
        }
    }
    tally.iter().for_each(|(name, (inputs, accepted))| println!("{name}: accepts {accepted} of {inputs}"));
    Ok(())
}

fn main() -> anyhow::Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let target = |name: &str| {
        let found = TARGETS.iter().find(|target| target.0 == name).map(|target| target.1);
        found.with_context(|| format!("there is no target {name}, only {}", TARGETS.map(|it| it.0).join(", ")))
    };
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["list"] => TARGETS.iter().for_each(|(name, _)| println!("{name}")),
        ["replay", name, ref files @ ..] => replay(target(name)?, files.iter().map(PathBuf::from))?,
        ["fuzz", name, corpus, ref options @ ..] => {
            sow(target(name)?, Path::new(corpus))?;
            libfuzzer::fuzz(target(name)?, &[options, &[corpus]].concat())?;
        }
        _ => bail!("usage: fulmar-fuzz list | fuzz TARGET CORPUS [-OPTION=VALUE]... | replay TARGET FILE..."),
    }
    Ok(())
}
