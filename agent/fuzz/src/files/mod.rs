//! What is read from files.

pub mod configuration;
mod credentials;
mod key_cache;
mod records;
mod text;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

use crate::Parser;

pub const PARSERS: &[Parser] = &[
    Parser { name: "configuration", run: configuration::run, seeds: configuration::seeds },
    Parser { name: "topology", run: configuration::topology, seeds: configuration::topology_seeds },
    Parser { name: "network", run: configuration::network, seeds: configuration::network_seeds },
    Parser { name: "value", run: text::value, seeds: text::value_seeds },
    Parser { name: "matrix", run: text::matrix, seeds: text::matrix_seeds },
    Parser { name: "rpki", run: text::rpki, seeds: text::rpki_seeds },
    Parser { name: "overlay", run: text::overlay, seeds: text::overlay_seeds },
    Parser { name: "keys", run: credentials::keys, seeds: credentials::key_seeds },
    Parser { name: "pem", run: credentials::pem, seeds: credentials::pem_seeds },
    Parser { name: "der", run: credentials::der, seeds: credentials::der_seeds },
    Parser { name: "path", run: records::path, seeds: records::path_seeds },
    Parser { name: "reservation", run: records::reservation, seeds: records::reservation_seeds },
    Parser { name: "trust", run: records::trust, seeds: records::trust_seeds },
    Parser { name: "glwp-store", run: records::glwp, seeds: records::glwp_seeds },
    Parser { name: "state", run: records::state, seeds: records::state_seeds },
    Parser { name: "key-cache", run: key_cache::run, seeds: key_cache::seeds },
];

pub use records::example_reservation;

/// A folder of this process in `TMPDIR`, which `scripts/fuzz` removes.
pub fn scratch() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| tempfile::tempdir().unwrap().keep());
    &FOLDER
}

/// A file there with this content.
pub fn file(name: &str, content: impl AsRef<[u8]>) -> PathBuf {
    let path = scratch().join(name);
    fs::write(&path, content).unwrap();
    path
}

/// What `save` writes to a new file.
fn saved<E: std::fmt::Debug>(save: impl FnOnce(&Path) -> Result<(), E>) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    save(&folder.path().join("file")).unwrap();
    fs::read(folder.path().join("file")).unwrap()
}

/// The files of the repository in a folder whose names end like this.
fn examples(folder: &str, extension: &str) -> Vec<String> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(folder)).unwrap();
    let mut paths = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
    paths.retain(|path| path.extension().is_some_and(|its| its == extension));
    paths.sort();
    paths.iter().map(|path| fs::read_to_string(path).unwrap()).collect()
}

/// The manual's blocks of TOML.
fn manual() -> Vec<Vec<u8>> {
    let pages = examples("docs", "md");
    let blocks = pages.iter().flat_map(|page| page.split("```toml\n").skip(1));
    blocks.filter_map(|block| Some(block.split_once("```")?.0.into())).collect()
}
