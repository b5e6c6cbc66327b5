//! The answer to a request that lasts: JSON values, one a line, until either side hangs up.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::marker::PhantomData;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use anyhow::{Context, anyhow, ensure};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Instance, PATIENCE};
use crate::exit::OrBadInput;

/// Far more than a reading of every link and service takes.
const LINE_LIMIT: u64 = 1 << 22;

/// What a client can ask for. Its name carries the version of both directions' formats.
pub trait Request: Serialize + DeserializeOwned {
    const NAME: &'static str;
    type Item: Serialize + DeserializeOwned;

    /// The request that a client's line holds, if it is of this kind.
    fn parse(line: &str) -> Option<Self> {
        serde_json::from_str(line.strip_prefix(Self::NAME)?.strip_prefix(' ')?).ok()
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Line<T> {
    /// The first, once the agent is watching.
    Started,
    Item(T),
    /// The last, if the request was at fault.
    Invalid(String),
    /// The last, after any other error.
    Failed(String),
}

/// An error that is the request's fault.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Invalid(pub String);

impl<T: Serialize> Line<T> {
    pub fn append_to(&self, bytes: &mut Vec<u8>) -> io::Result<()> {
        serde_json::to_writer(&mut *bytes, self)?;
        bytes.push(b'\n');
        Ok(())
    }

    pub fn send(&self, mut client: &UnixStream) -> io::Result<()> {
        let mut bytes = Vec::new();
        self.append_to(&mut bytes)?;
        client.write_all(&bytes)
    }
}

impl From<anyhow::Error> for Line<()> {
    fn from(error: anyhow::Error) -> Self {
        let message = format!("{error:#}");
        if error.is::<Invalid>() { Self::Invalid(message) } else { Self::Failed(message) }
    }
}

/// Waits up to so many milliseconds for the client to hang up, or to say anything at all.
pub(super) fn has_spoken(client: &UnixStream, wait: u8) -> io::Result<bool> {
    match poll(&mut [PollFd::new(client.as_fd(), PollFlags::POLLIN)], wait) {
        Err(Errno::EINTR) => Ok(false),
        ready => Ok(ready? > 0),
    }
}

/// The client's end.
pub struct Stream<R> {
    agent: BufReader<UnixStream>,
    line: Vec<u8>,
    request: PhantomData<R>,
}

impl<R: Request> Stream<R> {
    /// Returns once the agent has begun.
    pub fn open(instance: &Instance, request: &R) -> anyhow::Result<Self> {
        let mut agent = super::connect(instance)?;
        agent.set_read_timeout(Some(PATIENCE))?;
        let line = format!("{} {}\n", R::NAME, serde_json::to_string(request)?);
        agent.write_all(line.as_bytes()).map_err(|error| anyhow!("the agent did not answer: {error}"))?;
        let mut stream = Self::over(agent);
        let answer = stream.next_line()?.context("the agent hung up; if it is an older fulmar, restart it")?;
        ensure!(matches!(answer, Line::Started), "the agent answered out of turn");
        stream.socket().set_read_timeout(None)?;
        Ok(stream)
    }

    fn over(agent: UnixStream) -> Self {
        Self { agent: BufReader::with_capacity(1 << 16, agent), line: Vec::new(), request: PhantomData }
    }

    /// Waits for the next item. There is none once the agent has hung up.
    pub fn receive(&mut self) -> anyhow::Result<Option<R::Item>> {
        match self.next_line()? {
            Some(Line::Item(item)) => Ok(Some(item)),
            Some(_) => Err(anyhow!("the agent answered out of turn")),
            None => Ok(None),
        }
    }

    /// Reads the bytes that the last item announced.
    pub fn receive_bytes(&mut self, bytes: &mut [u8]) -> io::Result<()> {
        self.agent.read_exact(bytes)
    }

    /// Whether all that has been read from the socket is used up, so that the next item may take a while.
    pub fn is_drained(&self) -> bool {
        self.agent.buffer().is_empty()
    }

    pub fn socket(&self) -> &UnixStream {
        self.agent.get_ref()
    }

    fn next_line(&mut self) -> anyhow::Result<Option<Line<R::Item>>> {
        self.line.clear();
        let read = self.agent.by_ref().take(LINE_LIMIT).read_until(b'\n', &mut self.line);
        read.context("the agent did not answer")?;
        if !self.line.ends_with(b"\n") {
            return Ok(None);
        }
        match serde_json::from_slice(&self.line).context("cannot understand the agent")? {
            Line::Invalid(message) => Err(anyhow!(message)).or_bad_input(),
            Line::Failed(message) => Err(anyhow!(message)),
            line => Ok(Some(line)),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Words(String);

    impl Request for Words {
        const NAME: &'static str = "words/1";
        type Item = String;
    }

    fn stream_of(bytes: &[u8]) -> Stream<Words> {
        let (mut agent, client) = UnixStream::pair().unwrap();
        agent.write_all(bytes).unwrap();
        Stream::over(client)
    }

    #[test]
    fn a_request_of_another_version_is_not_taken() {
        assert_eq!(Words::parse("words/1 \"a\"\n"), Some(Words("a".into())));
        assert_eq!(Words::parse("words/2 \"a\"\n"), None);
        assert_eq!(Words::parse("words/12"), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), ..ProptestConfig::default() })]

        #[test]
        fn a_stream_that_is_cut_anywhere_gives_its_whole_items(
            items in prop::collection::vec("[a\n\"é]{0,8}", 0..5),
            cut in any::<prop::sample::Index>(),
        ) {
            let mut bytes = Vec::new();
            items.iter().try_for_each(|item| Line::Item(item).append_to(&mut bytes)).unwrap();
            bytes.truncate(cut.index(bytes.len() + 1));
            let mut stream = stream_of(&bytes);
            let received = Vec::from_iter(std::iter::from_fn(|| stream.receive().unwrap()));
            prop_assert_eq!(&received[..], &items[..bytes.split(|&byte| byte == b'\n').count() - 1]);
        }
    }
}
