//! `fulmar restore`.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, bail, ensure};
use fulmar_hummingbird::Store;
use fulmar_keys::file::read_text;
use fulmar_wire::UnixTime;
use nix::unistd::geteuid;

use super::manifest::{self, Entry, Grants, Kind, Manifest, SIDECARS};
use crate::config::{Config, SIZE_LIMIT};
use crate::daemon::{Instance, control};
use crate::exit::OrBadInput;
use crate::output;

const LONGEST_HOLD: Duration = Duration::from_hours(24 * 3650);

/// Put the files of a backup back where they were, replacing none
#[derive(clap::Args)]
#[command(after_help = "Stop the agent first. A backup lacks the reservations given out after it, so the restored
router grants and sells nothing that starts before those can have ended.

Examples:
  fulmar restore --check /var/backups/fulmar-monday
  fulmar restore /var/backups/fulmar-monday
  fulmar restore --hold 0s /tmp/made-after-the-agent-stopped")]
pub struct Args {
    /// A folder from `fulmar backup`
    folder: PathBuf,
    /// Only check that the backup is whole
    #[arg(long, conflicts_with_all = ["keep_existing", "hold"])]
    check: bool,
    /// Keep files that differ from the backup's, and restore the others
    #[arg(long)]
    keep_existing: bool,
    /// Grant and sell nothing that starts within this time [default: the longest reservation, or the issuer's horizon and a lot if longer]
    #[arg(long, value_name = "TIME", value_parser = parse_hold)]
    hold: Option<Duration>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn parse_hold(text: &str) -> anyhow::Result<Duration> {
    let hold = humantime::parse_duration(text)?;
    ensure!(hold <= LONGEST_HOLD, "it must be at most 3650days");
    Ok(hold)
}

#[derive(Default, serde::Serialize)]
struct Report<'a> {
    taken: u64,
    restored: Vec<&'a Path>,
    /// Those that differ from the backup's.
    kept: Vec<&'a Path>,
    held_until: Option<u64>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let manifest = Manifest::load(&args.folder).or_bad_input()?;
    manifest.verify(&args.folder)?;
    let mut report = Report { taken: manifest.taken.as_secs(), ..Report::default() };
    if !args.check {
        restore(&args, &manifest, &mut report)?;
    }
    if args.json {
        return output::json(&report);
    }
    let mut out = io::stdout().lock();
    writeln!(out, "the backup of {} is whole, with {} files", manifest.taken, manifest.files().count())?;
    report.restored.iter().try_for_each(|path| writeln!(out, "restored {path:?}"))?;
    report.kept.iter().try_for_each(|path| writeln!(out, "kept {path:?}, which differs"))?;
    if let Some(until) = report.held_until.map(UnixTime::from_secs) {
        writeln!(out, "nothing that starts before {until} will be granted or sold")?;
    }
    Ok(())
}

fn restore<'a>(args: &Args, manifest: &'a Manifest, report: &mut Report<'a>) -> anyhow::Result<()> {
    let config = saved_config(&args.folder, manifest)?;
    if let Ok(instance) = Instance::existing(&config) {
        ensure!(control::request_status(&instance).is_err(), "the agent of {instance} is running; stop it first");
    }
    let (present, missing): (Vec<_>, Vec<_>) =
        manifest.entries.iter().partition(|(path, _)| path.symlink_metadata().is_ok());
    if let Some((link, _)) = present.iter().find(|(path, entry)| is_strangers_detour(path, entry)) {
        bail!("nothing was restored, as {link:?} was a folder and is now another user's link; remove it");
    }
    report.kept.extend(present.iter().filter(|(path, entry)| !is_same(path, entry)).map(|(path, _)| path.as_path()));
    ensure!(
        args.keep_existing || report.kept.is_empty(),
        "nothing was restored, as these differ from the backup's: {:?}; move away what is to be replaced, and keep the \
         rest with --keep-existing",
        report.kept,
    );
    for (path, _) in &missing {
        // SQLite would apply it to the restored database.
        let mut sidecars = SIDECARS.iter().map(|end| PathBuf::from(format!("{}{end}", path.display())));
        if let Some(stray) = sidecars.find(|sidecar| sidecar.exists()) {
            bail!("nothing was restored, as {stray:?} belongs to a database that is gone; move it away too");
        }
    }

    let put = |(path, entry): &(&PathBuf, &Entry)| {
        put(&args.folder, path, entry)
            .with_context(|| format!("cannot restore {path:?}; mend that, and run this again"))
    };
    let (files, ways): (Vec<_>, Vec<_>) =
        missing.into_iter().partition(|(_, entry)| matches!(entry.kind, Kind::File { .. }));
    ways.iter().try_for_each(put)?;
    // The store is never there without its hold, even if this is cut short.
    if let Some(grants) = &manifest.grants {
        let now = UnixTime::from(SystemTime::now()) + config.agent.clock_offset;
        let held = hold(grants, args.hold, now).with_context(|| format!("cannot write in {:?}", grants.state_dir))?;
        report.held_until = held.map(UnixTime::as_secs);
    }
    files.iter().try_for_each(put)?;
    report.restored.extend(files.iter().map(|(path, _)| path.as_path()));
    Ok(())
}

/// The configuration as it was, where the links that led to it led then.
fn saved_config(backup: &Path, manifest: &Manifest) -> anyhow::Result<Config> {
    let mut real = PathBuf::new();
    for part in &manifest.config {
        real = if part == ".." { real.parent().unwrap_or(&real).to_owned() } else { real.join(part) };
        if let Some(Entry { kind: Kind::Link { target }, .. }) = manifest.entries.get(&real) {
            real.clone_from(target);
        }
    }
    ensure!(manifest.entries.contains_key(&real), "{backup:?} is damaged: it lacks {real:?}; use another backup");
    Config::from_text(&manifest.config, &read_text(&manifest::place(backup, &real), SIZE_LIMIT)?)
}

fn is_same(path: &Path, entry: &Entry) -> bool {
    match &entry.kind {
        Kind::Folder => path.is_dir(),
        Kind::File { sha256 } => manifest::hash(path).is_ok_and(|found| found == *sha256),
        Kind::Link { target } => path.read_link().into_iter().chain(path.canonicalize()).any(|it| it == *target),
    }
}

/// Through such a link, a user who owns some of the files could have root put them anywhere.
fn is_strangers_detour(path: &Path, entry: &Entry) -> bool {
    matches!(entry.kind, Kind::Folder)
        && path.symlink_metadata().is_ok_and(|it| it.is_symlink() && ![0, geteuid().as_raw()].contains(&it.uid()))
}

fn hold(grants: &Grants, time: Option<Duration>, now: UnixTime) -> anyhow::Result<Option<UnixTime>> {
    let store = Store::new(&grants.state_dir, grants.isd_as);
    let time = time.unwrap_or(Duration::from_secs(grants.reach_seconds.into()).min(LONGEST_HOLD));
    let new = (!time.is_zero()).then(|| UnixTime::from_secs((now + time).as_secs() + 1));
    if let Some(until) = new.max(grants.held_until) {
        DirBuilder::new().recursive(true).mode(0o700).create(&grants.state_dir)?;
        store.hold(until)?;
        let folder = grants.state_dir.metadata()?;
        give(&store.hold_file(), folder.uid(), folder.gid())?;
    }
    Ok(store.held_until(now)?)
}

fn put(backup: &Path, path: &Path, entry: &Entry) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    match &entry.kind {
        Kind::Folder => {
            DirBuilder::new().mode(0o700).create(path)?;
            give(path, entry.user, entry.group)?;
            fs::set_permissions(path, Permissions::from_mode(entry.mode))?;
        }
        Kind::Link { target } => symlink(target, path)?,
        Kind::File { .. } => {
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            io::copy(&mut File::open(manifest::place(backup, path))?, &mut draft)?;
            give(draft.path(), entry.user, entry.group)?;
            draft.as_file().set_permissions(Permissions::from_mode(entry.mode & 0o777))?;
            draft.as_file().sync_all()?;
            draft.persist_noclobber(path)?;
        }
    }
    File::open(folder)?.sync_all()
}

/// What another user restores is that user's.
fn give(path: &Path, user: u32, group: u32) -> io::Result<()> {
    if geteuid().is_root() { lchown(path, Some(user), Some(group)) } else { Ok(()) }
}
