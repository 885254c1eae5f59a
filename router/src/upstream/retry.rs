//! What becomes of requests that met a redirection, a refusal or a broken connection.
//!
//! One is sent again only if it is known not to have run or changes nothing, and never behind a later request for one
//! of its keys.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use slotwise_proto::commands;
use slotwise_proto::resp::{Batch, Parser, RequestLimits};
use slotwise_proto::slot::database_slot;

use super::exchange::{Part, choose};
use super::{Answer, Exchange, Lane, Target};
use crate::buffers::Text;
use crate::error::{Error, Outcome};
use crate::frame;
use crate::topology::{Node, node_at};
use crate::worker::Worker;

const LONGEST_PAUSE: Duration = Duration::from_millis(50);

/// The starts of the errors by which a node says that it has not run a command, and that another may.
const REFUSALS: [&str; 10] = [
    "MOVED ",
    "ASK ",
    "TRYAGAIN Multiple keys request",
    "TRYAGAIN Slot",
    "CLUSTERDOWN The cluster is down",
    "CLUSTERDOWN Hash slot not served",
    "LOADING ",
    "MASTERDOWN Link with MASTER",
    "READONLY You can't write against",
    "UNBLOCKED force unblock",
];

pub fn is_refusal(reply: &[u8]) -> bool {
    let Some(line) = reply.strip_prefix(b"-") else { return false };
    let line = line.strip_prefix(b"EXECABORT Transaction discarded because of: ").unwrap_or(line);
    REFUSALS.iter().any(|start| line.starts_with(start.as_bytes()))
}

/// Whether a request to one node was refused or never answered, so that the shard must be sought elsewhere.
pub fn is_unanswered(reply: &[u8]) -> bool {
    reply.starts_with(b"-") && (is_refusal(reply) || reply == Error::Unavailable.frame())
}

/// The time that a request may spend waiting for a shard, in ever longer pauses.
pub struct Patience {
    deadline: Instant,
    pause: Duration,
}

impl Patience {
    pub fn new(worker: &Worker) -> Self {
        Self { deadline: Instant::now() + worker.common.config.timeout, pause: Duration::from_millis(1) }
    }

    /// Has the map refreshed, and fails if the time is up.
    fn check(&self, worker: &Worker) -> Outcome {
        worker.common.topology.nudge();
        if Instant::now() < self.deadline { Ok(()) } else { Err(Error::Unavailable) }
    }

    pub async fn wait(&mut self, worker: &Worker) -> Outcome {
        self.check(worker)?;
        tokio::time::sleep(self.pause).await;
        self.pause = (2 * self.pause).min(LONGEST_PAUSE);
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Settled,
    Moved(Node),
    Ask(Node),
    Wait,
}

impl Exchange {
    pub(super) async fn recover(&mut self, lane: &Lane) {
        let (worker, mut patience, mut tries) = (&lane.worker, Patience::new(&lane.worker), 0);
        loop {
            let steps = self.review(lane);
            if steps.iter().all(|&step| step == Step::Settled) {
                break;
            }
            let must_pause = tries > 1 || steps.contains(&Step::Wait);
            if (if must_pause { patience.wait(worker).await } else { patience.check(worker) }).is_err() {
                (0..steps.len())
                    .filter(|&at| steps[at] != Step::Settled)
                    .for_each(|at| self.settle(at, Error::Unavailable));
                break;
            }
            tries += 1;
            let sent = Instant::now();
            self.resend(lane, &steps, tries);
            self.inbox.complete().await;
            // The time that a command spends blocked is not time without a shard.
            if self.may_block && sent.elapsed() > Duration::from_secs(2) {
                (patience, tries) = (Patience::new(worker), 0);
            }
        }
        self.inbox.0.borrow_mut().has_trouble = false;
    }

    /// Decides each request's next step, and gives an error to those that have none.
    fn review(&self, lane: &Lane) -> Vec<Step> {
        let mut steps: Vec<_> = (0..self.parts.len()).map(|index| self.step(lane, index)).collect();
        let Some(first) = steps.iter().position(|&step| step != Step::Settled) else { return steps };
        // The keys of later requests that may have run, and whether one of those wrote.
        let mut used = HashMap::<Vec<u8>, bool>::new();
        for (index, part) in self.parts.iter().enumerate().skip(first).rev() {
            let keys = match (lane.profile.db, part.order.target) {
                (0, _) => keys_of(self.requests.get(part.text).bytes()),
                // A whole database moves in one piece, so it counts as one key.
                (db, Target::Slot(slot) | Target::Replica(slot)) if slot == database_slot(db) => vec![Vec::new()],
                _ => Vec::new(),
            };
            let conflicts = |key| used.get(key).is_some_and(|&was_written| was_written || !part.order.is_read);
            if steps[index] == Step::Settled {
                if !self.was_given_up(index) && part.order.target != Target::Any {
                    keys.into_iter().for_each(|key| *used.entry(key).or_default() |= !part.order.is_read);
                }
            } else if part.order.target != Target::Any && keys.iter().any(conflicts) {
                self.settle(index, Error::Overtaken);
                steps[index] = Step::Settled;
            }
        }
        steps
    }

    fn was_given_up(&self, index: usize) -> bool {
        self.replies().get(index).starts_with(b"-TRYAGAIN The shard changed")
    }

    fn step(&self, lane: &Lane, index: usize) -> Step {
        let (part, contents) = (&self.parts[index], self.inbox.0.borrow());
        let is_final = contents.has_overflowed || matches!(part.order.target, Target::Node(_));
        let error = match contents.answers[index] {
            Answer::Reply(_) if is_final => return Step::Settled,
            Answer::Reply(place) => return judge(lane, part, contents.replies.get(place).bytes()),
            Answer::Lost if !part.order.is_read => Error::Uncertain,
            _ if contents.has_overflowed => Error::RepliesTooLarge,
            _ if is_final => Error::Unavailable,
            _ => return Step::Wait,
        };
        drop(contents);
        lane.worker.common.topology.nudge();
        self.settle(index, error);
        Step::Settled
    }

    fn settle(&self, index: usize, error: Error) {
        self.inbox.0.borrow_mut().awaited += 1;
        self.inbox.deliver(index, Answer::Reply(Text::Short(&error.frame())), usize::MAX);
    }

    /// A slot's requests must stay on one connection, so those after a change of step wait for the next pass.
    fn resend(&mut self, lane: &Lane, steps: &[Step], tries: usize) {
        let (mut leading, mut held) = (HashMap::new(), HashSet::new());
        for (index, &step) in steps.iter().enumerate().filter(|(_, step)| **step != Step::Settled) {
            let target = match self.parts[index].order.target {
                Target::Replica(slot) => Target::Slot(slot),
                target => target,
            };
            if *leading.entry(target).or_insert(step) != step {
                held.insert(target);
            }
            match step {
                _ if held.contains(&target) => continue,
                Step::Moved(node) | Step::Ask(node) => self.dispatch(lane, index, Some(node), step == Step::Ask(node)),
                _ => self.dispatch(lane, index, choose(lane, target, tries), false),
            }
            lane.worker.stats().retries.add(1);
        }
    }
}

fn judge(lane: &Lane, part: &Part, reply: &[u8]) -> Step {
    if !is_refusal(reply) {
        return Step::Settled;
    }
    let (line, is_script) = (String::from_utf8_lossy(frame::text(reply)), part.order.is_script);
    let words: Vec<_> = line.split(' ').collect();
    let [code @ ("MOVED" | "ASK"), slot, address] = words[..] else {
        let is_own = line.contains(" script: ")
            || matches!(words[0], "MOVED" | "ASK" | "UNBLOCKED")
            || (words[0] == "LOADING" && !line.ends_with("is loading the dataset in memory"));
        return if is_script && is_own { Step::Settled } else { Step::Wait };
    };
    let place = address.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
    let Some(((host, port), sender)) = place.zip(part.sent_to) else { return Step::Settled };
    let host = if host.is_empty() { &sender.host } else { host };
    if is_script {
        if slot
            .parse()
            .ok()
            .is_none_or(|slot| ![Target::Slot(slot), Target::Replica(slot)].contains(&part.order.target))
        {
            return Step::Settled;
        }
        if !lane.worker.map().nodes().any(|node| node.host == host && node.port == port) {
            return Step::Wait;
        }
    }
    if code == "ASK" { Step::Ask(node_at(host, port)) } else { Step::Moved(node_at(host, port)) }
}

/// The keys of every command in `requests`.
fn keys_of(requests: &[u8]) -> Vec<Vec<u8>> {
    let mut batch = Batch::default();
    _ = Parser::default().parse(requests, RequestLimits::TRUSTED, usize::MAX, &mut batch);
    let requests = (0..batch.len()).map(|index| batch.args(requests, index));
    let known = requests.filter_map(|args| Some((commands::resolve(args)?, args)));
    known.flat_map(|(spec, args)| spec.keys(args).map(move |at| args.at(at).to_vec())).collect()
}
