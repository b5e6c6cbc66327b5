//! Asking questions in a network namespace, on a thread of their own so that the caller stays where it is.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use futures_util::StreamExt;
use nix::sched::{CloneFlags, setns, unshare};
use rtnetlink::Handle;
use rtnetlink::packet_core::{NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
use rtnetlink::packet_route::RouteNetlinkMessage as Message;
use rtnetlink::packet_route::nsid::{NsidAttribute, NsidMessage};

use crate::netlink;

/// Where to ask. All but the first take CAP_SYS_ADMIN.
#[derive(Clone, Copy)]
pub enum Namespace<'a> {
    Own,
    At(&'a Path),
    /// An empty one, which ends with the questions.
    Scratch,
}

impl Namespace<'_> {
    pub fn ask<T: Send>(self, questions: impl AsyncFnOnce(Handle) -> io::Result<T> + Send) -> io::Result<T> {
        let run = || {
            match self {
                Self::Own => {}
                Self::At(path) => setns(File::open(path)?, CloneFlags::CLONE_NEWNET)?,
                Self::Scratch => unshare(CloneFlags::CLONE_NEWNET)?,
            }
            // The thread that this starts inherits the namespace.
            netlink::blocking(questions)
        };
        std::thread::scope(|scope| scope.spawn(run).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

/// A file for the namespace that this one knows by `id`: a mount of it if there is one, or else a process in it.
pub async fn find(handle: &mut Handle, id: i32) -> Option<PathBuf> {
    let mounts = fs::read_to_string("/proc/self/mounts").unwrap_or_default();
    let mounts = mounts.lines().filter_map(|line| line.strip_prefix("nsfs ")?.split(' ').next()).map(PathBuf::from);
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let processes = processes.filter(|entry| entry.file_name().to_str().is_some_and(|pid| pid.parse::<u32>().is_ok()));
    let mut seen = HashSet::new();
    for path in mounts.chain(processes.map(|process| process.path().join("ns/net"))) {
        if fs::metadata(&path).is_ok_and(|file| seen.insert(file.ino())) && id_of(handle, &path).await == Some(id) {
            return Some(path);
        }
    }
    None
}

async fn id_of(handle: &mut Handle, path: &Path) -> Option<i32> {
    let (file, mut question) = (File::open(path).ok()?, NsidMessage::default());
    question.attributes.push(NsidAttribute::Fd(file.as_raw_fd() as u32));
    let mut request = NetlinkMessage::from(Message::GetNsId(question));
    request.header.flags = NLM_F_REQUEST;
    let NetlinkPayload::InnerMessage(Message::NewNsId(answer)) = handle.request(request).ok()?.next().await?.payload
    else {
        return None;
    };
    answer.attributes.iter().find_map(|attribute| if let NsidAttribute::Id(id) = attribute { Some(*id) } else { None })
}
