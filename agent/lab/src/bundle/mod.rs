//! A plan, written as one folder of configuration and keys for each real machine.

mod draft;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use fulmar_hummingbird::Standing;
use fulmar_keys::file::{Access, Existing, FileError, JsonFormat, write_private};
use fulmar_keys::{KeyError, MasterKeys};
use fulmar_wire::IsdAs;
use serde::{Deserialize, Serialize};
use toml::Table;

use crate::network::Name;
use crate::plan::{self, Node, Plan, ResIds, Reserved, Sites, TRUST_FILE};

pub use draft::Draft;

/// The configuration file of a bundle.
pub const CONFIG_FILE: &str = "fulmar.toml";
/// Upstream's description of an AS, beside its routers' configuration.
pub const TOPOLOGY_FILE: &str = "topology.json";
/// Holds what must outlast an edit. No host can have this name, and it sorts first, so it is committed first.
const STATE_DIR: &str = "_state";
const RECORD_FILE: &str = "init.json";
const RECORD: JsonFormat = JsonFormat { name: "record of init", version: 1, limit: 4 << 20, access: Access::Private };
/// Every file that a bundle can have.
const FILES: [&str; 6] =
    [CONFIG_FILE, TOPOLOGY_FILE, TRUST_FILE, Standing::FILE, "keys/master0.key", "keys/master1.key"];
const NOTICE: &str = "# Written by `fulmar init`, which will replace it. Make changes in the network file.\n\n";

/// Why no bundles were written.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error(transparent)]
    Plan(#[from] plan::Error),
    #[error("{} exists, and no earlier `fulmar init` into this folder made it: move it, or choose another --out", .0.display())]
    InTheWay(PathBuf),
    #[error(transparent)]
    Key(#[from] KeyError),
    #[error(transparent)]
    File(#[from] FileError),
}

/// What earlier runs decided, apart from the keys.
#[derive(Default, Serialize, Deserialize)]
struct Record {
    bundles: BTreeSet<Name>,
    res_ids: ResIds,
}

/// The bundles of a plan, written aside.
#[derive(Debug)]
pub struct Bundles {
    draft: Draft,
    out: PathBuf,
    sites: Sites,
    bundles: Vec<Bundle>,
    /// Those of the run before.
    earlier: BTreeSet<Name>,
}

/// One machine's folder.
#[derive(Debug, Serialize)]
pub struct Bundle {
    /// The machine.
    pub host: Name,
    /// The folder.
    pub path: PathBuf,
    /// Whether the machine is a border router.
    pub router: bool,
    /// Whether it is a gateway.
    pub gateway: bool,
    /// Whether the folder is new or differs from before, and so has to be copied.
    pub changed: bool,
}

impl Bundles {
    /// Drafts the bundles for `out`, with the keys and ResIDs of the runs before.
    pub fn draft(plan: &Plan, out: &Path) -> Result<Self, Error> {
        let draft = Draft::begin(out)?;
        let Record { bundles: earlier, mut res_ids } = match RECORD.load(&out.join(STATE_DIR).join(RECORD_FILE)) {
            Err(error) if error.is_not_found() => Record::default(),
            outcome => outcome?,
        };
        let sites = plan.sites(&mut res_ids)?;
        let keys = plan.network().ases().iter().map(|this| keys_of(this.isd_as, out, &draft));
        let keys = keys.collect::<Result<Vec<_>, _>>()?;

        let mut bundles = Vec::new();
        for node in plan.nodes() {
            let (host, path) = (node.name.clone(), out.join(node.name.as_str()));
            if path.exists() && !earlier.contains(&host) {
                return Err(Error::InTheWay(path));
            }
            write_bundle(plan, &sites, &keys, node, &draft.folder(host.as_str())?)?;
            bundles.push(Bundle {
                host,
                path,
                router: node.is_router,
                gateway: plan.gateway(node).is_some(),
                changed: false,
            });
        }
        let record = Record { bundles: bundles.iter().map(|bundle| bundle.host.clone()).collect(), res_ids };
        RECORD.save(&draft.folder(STATE_DIR)?.join(RECORD_FILE), &record, Existing::Replace)?;
        Ok(Self { draft, out: out.to_owned(), sites, bundles, earlier })
    }

    /// Each machine, and its drafted configuration file.
    pub fn configs(&self) -> impl Iterator<Item = (&Name, PathBuf)> {
        self.bundles.iter().map(|Bundle { host, .. }| (host, self.draft.path().join(host.as_str()).join(CONFIG_FILE)))
    }

    /// Puts the bundles in place, and removes the files of machines and roles that are gone.
    pub fn commit(self) -> Result<(Vec<Bundle>, Vec<Reserved>), Error> {
        let Self { draft, out, sites, mut bundles, earlier } = self;
        let possible = earlier.iter().flat_map(|host| FILES.map(|file| Path::new(host.as_str()).join(file)));
        let stale =
            Vec::from_iter(possible.filter(|file| out.join(file).exists() && !draft.path().join(file).exists()));
        let changed = draft.commit()?;
        for file in &stale {
            remove(&out, file).map_err(draft::unwritable(&out.join(file)))?;
        }
        for bundle in &mut bundles {
            bundle.changed = changed.iter().chain(&stale).any(|file| file.starts_with(bundle.host.as_str()));
        }
        Ok((bundles, sites.into_reserved()))
    }
}

/// The keys that an AS had before, or new ones. They go by its address, so that renaming it keeps them.
fn keys_of(isd_as: IsdAs, out: &Path, draft: &Draft) -> Result<MasterKeys, Error> {
    let folder = Path::new(STATE_DIR).join(isd_as.to_string().replace(':', "_"));
    if out.join(&folder).exists() {
        return Ok(MasterKeys::load(&out.join(folder))?);
    }
    let keys = MasterKeys::generate()?;
    keys.write(&draft.folder(folder)?)?;
    Ok(keys)
}

pub(crate) fn write_bundle(
    plan: &Plan,
    sites: &Sites,
    keys: &[MasterKeys],
    node: &Node,
    folder: &Path,
) -> Result<(), Error> {
    let config = plan.config(node, sites, &Table::new());
    let notice = if plan.is_for_guests() { "" } else { NOTICE };
    write_private(&folder.join(CONFIG_FILE), format!("{notice}{config}").as_bytes())?;
    if node.is_router {
        write_private(&folder.join(TOPOLOGY_FILE), format!("{:#}\n", plan.topology(node.as_index)).as_bytes())?;
        keys[node.as_index].write(folder)?;
        Standing::save(sites.standing(node.as_index), folder)?;
    }
    if let Some(gateway) = plan.gateway(node) {
        sites.trust_domain(gateway, keys)?.save(&folder.join(TRUST_FILE))?;
    }
    Ok(())
}

/// Removes a file below `out`, and the folders that this leaves empty.
fn remove(out: &Path, file: &Path) -> io::Result<()> {
    fs::remove_file(out.join(file))?;
    for folder in file.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty()) {
        match fs::remove_dir(out.join(folder)) {
            Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => break,
            outcome => outcome?,
        }
    }
    Ok(())
}
