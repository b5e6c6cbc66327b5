//! Starts, pins, asks and stops an engine's workers.

use std::io;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use nix::sched::{CpuSet, sched_setaffinity};
use nix::unistd::Pid;

use super::handover::Inboxes;
use super::ports::Ports;
use super::report::Report;
use super::spread::Spreader;
use super::worker::{Errand, Worker};
use crate::bell::Bell;
use crate::{Pipeline, Tables};

/// How an engine's workers run.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The CPU of each worker, round and round if there are fewer. Without any, the workers are not pinned.
    pub cpus: Vec<usize>,
    /// Whether the workers share out the SCION flows of each queue.
    pub spread: bool,
    /// Whether an idle worker keeps polling.
    pub busy_poll: bool,
}

/// An engine's running workers. Dropping it stops them.
pub struct Crew<P> {
    errands: Vec<mpsc::Sender<Errand<P>>>,
    bells: Vec<Arc<Bell>>,
    threads: Vec<JoinHandle<P>>,
}

impl<P: Ports> Crew<P> {
    /// Starts a worker for each of `ports`. Each takes one of the threads that `tables` have room for.
    pub fn start(tables: &Arc<Tables>, ports: Vec<P>, options: &Options) -> io::Result<(Self, Inboxes)> {
        let bells = ports.iter().map(|_| Bell::new().map(Arc::new)).collect::<io::Result<Vec<_>>>()?;
        let pipelines = ports.iter().map(|_| Pipeline::new(Arc::clone(tables))).collect::<io::Result<Vec<_>>>()?;
        let spreaders = if options.spread && ports.len() > 1 { Spreader::among(&bells) } else { Vec::new() };
        let (mut spreaders, mut inboxes) = (spreaders.into_iter(), Inboxes::new()?);

        let mut crew = Self { errands: Vec::new(), bells, threads: Vec::new() };
        for (index, (ports, pipeline)) in ports.into_iter().zip(pipelines).enumerate() {
            let worker = Worker::new(ports, pipeline, inboxes.outbox(), spreaders.next());
            let ((sender, errands), bell) = (mpsc::channel(), Arc::clone(&crew.bells[index]));
            let (thread, busy_poll) = (std::thread::Builder::new().name(format!("worker-{index}")), options.busy_poll);
            crew.threads.push(thread.spawn(move || worker.run(&errands, &bell, busy_poll))?);
            crew.errands.push(sender);
        }
        if !options.cpus.is_empty() {
            let cpus = options.cpus.clone();
            crew.ask(move |index, _| pin(cpus[index % cpus.len()])).into_iter().collect::<io::Result<()>>()?;
        }
        Ok((crew, inboxes))
    }

    /// The counts of all workers together.
    pub fn report(&self) -> Report {
        self.reports().into_iter().sum()
    }

    /// The counts of each worker.
    pub fn reports(&self) -> Vec<Report> {
        self.ask(|_, worker| {
            let (report, lost, buffers) = (worker.report, worker.ports.lost(), worker.ports.buffers());
            Report { buffers, sent: report.sent - lost, unsent: report.unsent + lost, ..report }
        })
    }

    /// Runs `task` on each worker's thread between two bursts, with its index and ports, and waits for the results.
    pub fn visit<R: Send + 'static>(&self, task: impl Fn(usize, &mut P) -> R + Send + Sync + 'static) -> Vec<R> {
        self.ask(move |index, worker| task(index, &mut worker.ports))
    }

    fn ask<R: Send + 'static>(&self, task: impl Fn(usize, &mut Worker<P>) -> R + Send + Sync + 'static) -> Vec<R> {
        let task = Arc::new(task);
        let send = |(index, errands): (usize, &mpsc::Sender<Errand<P>>)| {
            let ((answer, answered), task) = (mpsc::sync_channel(1), Arc::clone(&task));
            // Only a worker that has panicked takes no errand, and then it gives no answer.
            let _ = errands.send(Box::new(move |worker| drop(answer.send(task(index, worker)))));
            self.bells[index].ring();
            answered
        };
        let answers: Vec<_> = self.errands.iter().enumerate().map(send).collect();
        answers.iter().filter_map(|answered| answered.recv().ok()).collect()
    }
}

impl<P> Drop for Crew<P> {
    fn drop(&mut self) {
        self.errands.clear();
        self.bells.iter().for_each(|bell| bell.ring());
        // All stop before any ports go: one may still hold another's buffers.
        drop(self.threads.drain(..).map(JoinHandle::join).collect::<Vec<_>>());
    }
}

fn pin(cpu: usize) -> io::Result<()> {
    let mut set = CpuSet::new();
    set.set(cpu).and_then(|()| sched_setaffinity(Pid::from_raw(0), &set)).map_err(|error| {
        io::Error::other(format!("cannot pin a worker to CPU {cpu} ({error}): name CPUs that this process may use"))
    })
}
