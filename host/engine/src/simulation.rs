//! The coordinator and the inboxes in virtual time, with messages delayed and runs crashed from a
//! seed. Every commit must be a consistent cut: each bolt has counted just what the spouts had sent.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::time::{Duration, Instant};

use gale_spec::{Catalog, ComponentId, Description, Plan, Port, Problems, Request, Role, Spec, Stream};

use crate::batch::Batch;
use crate::bolt::Inbox;
use crate::coordinator::{Action, Coordinator, Report, Start};
use crate::mailbox::{Barrier, Occasion};
use crate::outbox::{FIRST_CREDIT, cost};

const TUPLES: usize = 300;
const SPEC: &str = "
name: diamond
epoch: 20ms
spouts: {first: {use: x}, second: {use: x, after: [first]}}
bolts:
  left: {use: x, inputs: {first: all, second: all}}
  right: {use: x, inputs: {second: all}}
  join: {use: x, inputs: {left: all, right: all, first: all}}";

struct Anything;

impl Catalog for Anything {
    type Code = ();

    fn resolve(&mut self, request: &Request<'_>, _: &mut Problems) -> Option<(Description, ())> {
        let ports = vec![Port::default(); usize::from(request.role == Role::Bolt)];
        Some((Description { ports, streams: vec![Stream::default_with(Vec::new())], ..Description::default() }, ()))
    }
}

enum Message {
    Tuples(usize, Batch),
    Barrier(usize, Barrier),
    Credit(usize, usize, i64),
    Assign,
    Report(Report),
}

/// One executor for each component. Its whole state is how many tuples it has sent on.
struct Node {
    count: usize,
    is_reading: bool,
    inbox: Inbox,
    /// For each reader and its inlet.
    credit: BTreeMap<(usize, usize), i64>,
}

#[derive(Clone, Default)]
struct Commit {
    epoch: u64,
    counts: Vec<usize>,
}

/// One run, from a commit to a crash or the end.
struct Run<'a> {
    plan: &'a Plan,
    coordinator: Coordinator,
    nodes: Vec<Node>,
    /// From one node to another, in order. The coordinator and the store come after the nodes.
    channels: BTreeMap<(usize, usize), VecDeque<Message>>,
    snapshot: Commit,
    is_saving: bool,
    outcome: Option<Occasion>,
}

impl<'a> Run<'a> {
    fn new(plan: &'a Plan, commit: &Commit, window: usize, now: Instant) -> Self {
        let node = |(id, count): (usize, &usize)| {
            let readers = plan.components.iter().enumerate().flat_map(|(reader, component)| {
                component.inputs.iter().enumerate().map(move |(inlet, input)| (reader, inlet, input.from.0))
            });
            let credit = readers
                .filter(|(.., from)| *from == id)
                .map(|(reader, inlet, _)| ((reader, inlet), FIRST_CREDIT))
                .collect();
            let inputs = plan.components[id].inputs.len();
            Node { count: *count, is_reading: false, inbox: Inbox::new(1, inputs, 0..inputs, window), credit }
        };
        let coordinator = Coordinator::new(
            plan,
            &Start { epoch: commit.epoch, workers: commit.counts.len(), ..Start::default() },
            now,
        );
        let nodes = commit.counts.iter().enumerate().map(node).collect();
        let mut run = Self {
            plan,
            coordinator,
            nodes,
            channels: BTreeMap::new(),
            snapshot: commit.clone(),
            is_saving: false,
            outcome: None,
        };
        (0..2).for_each(|spout| {
            run.report(spout, Report::Listed { spout: ComponentId(spout), task: 0, splits: vec![String::new()] })
        });
        run
    }

    fn send(&mut self, from: usize, to: usize, message: Message) {
        self.channels.entry((from, to)).or_default().push_back(message);
    }

    fn report(&mut self, from: usize, report: Report) {
        self.send(from, self.nodes.len(), Message::Report(report));
    }

    fn advance(&mut self, report: Option<Report>, now: Instant) {
        for action in self.coordinator.advance(report, now) {
            match action {
                Action::Assign { spout, .. } => self.send(self.nodes.len(), spout.0, Message::Assign),
                Action::Assigned(_) => {}
                Action::Pause(_) => unreachable!("nothing asks for a pause"),
                Action::Start(barrier) => {
                    (0..2).for_each(|spout| self.send(self.nodes.len(), spout, Message::Barrier(0, barrier)))
                }
                Action::Save(barrier) => (self.snapshot.epoch, self.is_saving) = (barrier.epoch, true),
                Action::Announce(barrier) => self.outcome = barrier.is_last.then_some(barrier.occasion),
            }
        }
    }

    fn deliver(&mut self, random: &mut fastrand::Rng, now: Instant) {
        let waiting: Vec<_> =
            self.channels.iter().filter(|(_, queue)| !queue.is_empty()).map(|(ends, _)| *ends).collect();
        let Some((from, to)) = random.choice(waiting) else { return };
        match self.channels.get_mut(&(from, to)).and_then(VecDeque::pop_front).unwrap() {
            Message::Tuples(inlet, batch) => self.nodes[to].inbox.add(inlet, 0, batch),
            Message::Barrier(_, barrier) if self.plan.components[to].role == Role::Spout => self.pass(to, barrier),
            Message::Barrier(inlet, barrier) => self.nodes[to].inbox.add_barrier(inlet, barrier),
            Message::Credit(reader, inlet, bytes) => *self.nodes[to].credit.get_mut(&(reader, inlet)).unwrap() += bytes,
            Message::Assign => self.nodes[to].is_reading = true,
            Message::Report(report) => self.advance(Some(report), now),
        }
    }

    fn pass(&mut self, id: usize, barrier: Barrier) {
        self.snapshot.counts[id] = self.nodes[id].count;
        self.nodes[id].is_reading &= !barrier.is_last;
        for (reader, inlet) in self.nodes[id].credit.clone().into_keys() {
            self.send(id, reader, Message::Barrier(inlet, barrier));
        }
        self.report(id, Report::Passed { is_last: barrier.is_last });
    }

    fn work(&mut self, id: usize, rows: usize) {
        let (node, mut refunds) = (&mut self.nodes[id], Vec::new());
        if let Some(barrier) = node.inbox.aligned() {
            node.inbox.release();
            return self.pass(id, barrier);
        } else if node.credit.values().any(|credit| *credit <= 0) {
            return;
        }
        let read = node.is_reading.then(|| Batch::new(rows.min(TUPLES - node.count), Vec::new()));
        let Some(batch) = read.or_else(|| Some(node.inbox.take(rows, |inlet, bytes| refunds.push((inlet, bytes)))?.2))
        else {
            return;
        };
        node.count += batch.rows();
        node.credit.values_mut().for_each(|credit| *credit -= cost(&batch));
        if node.is_reading && node.count == TUPLES {
            node.is_reading = false;
            self.report(id, Report::CaughtUp { spout: ComponentId(id) });
            self.report(id, Report::Ended { spout: ComponentId(id), task: 0, split: String::new() });
        }
        assert!(id != 1 || self.nodes[4].count >= 2 * TUPLES, "the second spout emits only after the first is through");
        for (reader, inlet) in self.nodes[id].credit.clone().into_keys() {
            self.send(id, reader, Message::Tuples(inlet, batch.clone()));
        }
        for (inlet, bytes) in refunds {
            self.send(id, self.plan.components[id].inputs[inlet].from.0, Message::Credit(id, inlet, bytes));
        }
    }
}

/// Returns how many crashes it went through.
fn simulate(plan: &Plan, seed: u64) -> usize {
    let (mut random, mut now, mut crashes) = (fastrand::Rng::with_seed(seed), Instant::now(), 0);
    let (mut commit, window) = (Commit { epoch: 0, counts: vec![0; plan.components.len()] }, random.usize(1..3000));
    let mut run = Run::new(plan, &commit, window, now);
    for _ in 0..1_000_000 {
        now += Duration::from_micros(random.u64(..400));
        match random.u32(..1000) {
            0..3 => {
                crashes += 1;
                run = Run::new(plan, &commit, window, now);
            }
            3 => run.advance(Some(Report::Stop), now),
            4..10 => run.advance(Some(Report::StageIsFull), now),
            10..60 if std::mem::take(&mut run.is_saving) => {
                assert!(run.snapshot.epoch > commit.epoch, "seed {seed}");
                commit = run.snapshot.clone();
                for (bolt, count) in plan.components.iter().zip(&commit.counts).skip(2) {
                    assert_eq!(
                        *count,
                        bolt.inputs.iter().map(|input| commit.counts[input.from.0]).sum::<usize>(),
                        "seed {seed}, `{}`",
                        bolt.name
                    );
                }
                run.report(run.nodes.len() + 1, Report::Saved);
            }
            60..100 => run.advance(None, now),
            100..600 => run.deliver(&mut random, now),
            _ => run.work(random.usize(..plan.components.len()), random.usize(1..8)),
        }
        match run.outcome {
            Some(Occasion::End) => {
                assert_eq!(commit.counts, [1, 1, 2, 1, 4].map(|times| times * TUPLES), "seed {seed}");
                return crashes;
            }
            Some(_) => run = Run::new(plan, &commit, window, now),
            None => {}
        }
    }
    panic!("seed {seed} never ends");
}

#[test]
fn every_commit_is_consistent_and_the_run_ends_through_delays_and_crashes() {
    let (plan, _) = Spec::parse(Path::new("diamond"), SPEC, &[]).unwrap().check(&mut Anything).unwrap();
    assert!((0..200).map(|seed| simulate(&plan, seed)).sum::<usize>() > 1000);
}
