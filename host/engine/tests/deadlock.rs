//! Any graph of bolts ends, with every tuple delivered, however little credit there is.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use gale_engine::*;
use gale_spec::{Catalog, ComponentId, Description, Field, Kind, Port, Problems, Request, Role, Spec, Stream};
use proptest::prelude::*;

const TUPLES: u64 = 600;

fn fields() -> Vec<Field> {
    vec![Field::new("n", Kind::Int)]
}

/// A spout of numbers, or a bolt that passes its input on.
#[derive(Default)]
struct Relay {
    sent: u64,
}

impl Catalog for Relay {
    type Code = Code;

    fn resolve(&mut self, request: &Request<'_>, _: &mut Problems) -> Option<(Description, Code)> {
        let mut description = Description { streams: vec![Stream::default_with(fields())], ..Description::default() };
        if request.role == Role::Spout {
            return Some((description, Code::Spout(Arc::new(Self::default()))));
        }
        description.ports.push(Port { fields: fields(), ..Port::default() });
        Some((description, Code::Bolt(Arc::new(Self::default()))))
    }
}

#[async_trait]
impl SpoutFactory for Relay {
    async fn open(&self, _: &TaskContext) -> Result<Box<dyn Spout>, Fault> {
        Ok(Box::new(Self::default()))
    }
}

#[async_trait]
impl Spout for Relay {
    async fn splits(&mut self) -> Result<Vec<String>, Fault> {
        Ok(vec![String::new()])
    }

    async fn next(&mut self, _: &str, _: Option<&Batch>, limit: usize) -> Result<Read, Fault> {
        let mut tuples = BatchBuilder::new(&fields());
        while tuples.rows() < limit.min(7) && self.sent < TUPLES {
            tuples.push([Value::Int(self.sent as i64)]);
            self.sent += 1;
        }
        let progress = if self.sent == TUPLES { Progress::Ended } else { Progress::More };
        Ok(Read {
            streams: vec![Emitted { tuples: tuples.finish(), ..Emitted::default() }],
            unparsed: Vec::new(),
            position: None,
            progress,
        })
    }
}

#[async_trait]
impl BoltFactory for Relay {
    async fn open(&self, _: &TaskContext, _: Option<&Batch>) -> Result<Box<dyn Bolt>, Fault> {
        Ok(Box::new(Self::default()))
    }
}

#[async_trait]
impl Bolt for Relay {
    async fn process(&mut self, call: Call<'_>) -> Result<Step, Fault> {
        let emitted = Emitted {
            tuples: call.input.clone(),
            causes: (0..call.input.rows() as u32).collect(),
            ..Emitted::default()
        };
        Ok(Step { consumed: call.input.rows(), streams: vec![emitted], ..Step::default() })
    }
}

impl Console for Relay {
    fn log(&self, _: &TaskContext, _: Level, _: &str) {}

    fn print(&self, _: &[u8]) -> std::io::Result<()> {
        Ok(())
    }
}

/// A bolt's executors, its tasks beyond those, and the grouping of each earlier component that it reads.
type Shape = (usize, usize, Vec<Option<&'static str>>);

fn assert_delivers_everything(bolts: &[Shape], credit: usize, threads: usize) {
    // Barriers come as fast as they can, since aligning them is what could deadlock.
    let mut spec = "name: graph\nepoch: 1us\nspouts: {c0: {use: relay}, c1: {use: relay}}\nbolts:\n".to_owned();
    let mut expected = vec![TUPLES, TUPLES];
    for (executors, more_tasks, groupings) in bolts {
        let (name, tasks) = (expected.len(), executors + more_tasks);
        let deliver = if (name + tasks) % 3 == 0 { "committed" } else { "immediate" };
        let mut inputs: Vec<_> =
            groupings.iter().take(name).enumerate().filter_map(|(from, grouping)| Some((from, (*grouping)?))).collect();
        if inputs.is_empty() {
            inputs.push((name - 1, "all"));
        }
        expected.push(
            inputs
                .iter()
                .map(|(from, grouping)| expected[*from] * if *grouping == "all" { tasks as u64 } else { 1 })
                .sum(),
        );
        let inputs: String = inputs.iter().map(|(from, grouping)| format!("c{from}: {grouping}, ")).collect();
        spec += &format!(
            "  c{name}: {{use: relay, deliver: {deliver}, parallelism: {executors}, tasks: {tasks}, inputs: {{{inputs}}}}}\n"
        );
    }
    let (plan, code) = Spec::parse(Path::new("graph.yaml"), &spec, &[]).unwrap().check(&mut Relay::default()).unwrap();
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_time().build().unwrap();
    let emitted: Vec<u64> = runtime.block_on(async {
        let topology = Topology::open(
            Arc::new(plan),
            code,
            Options { credit, ..Options::new(Arc::new(Relay::default()), Store::in_memory()) },
        )
        .await
        .unwrap();
        let stats = topology.stats();
        let outcome = tokio::time::timeout(Duration::from_secs(60), topology.run()).await;
        assert_eq!(outcome.unwrap_or_else(|_| panic!("deadlock in:\n{spec}")).unwrap(), Outcome::Finished);
        (0..expected.len()).map(|id| stats.counts(ComponentId(id)).emitted).collect()
    });
    assert_eq!(emitted, expected, "{spec}");
}

#[test]
fn a_diamond_ends_with_one_byte_of_credit_and_many_tasks_on_one_executor() {
    let (by_key, shuffle) = (Some("{fields: [n]}"), Some("shuffle"));
    let diamond = [(1, 99, vec![by_key]), (2, 0, vec![shuffle]), (1, 49, vec![None, None, shuffle, by_key])];
    assert_delivers_everything(&diamond, 1, 1);
    assert_delivers_everything(&diamond, 1, 4);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(60) })]

    #[test]
    fn any_graph_ends_with_every_tuple_delivered(
        bolts in prop::collection::vec((1..4_usize, 0..3_usize, prop::collection::vec(prop::option::of(prop::sample::select(&["shuffle", "{fields: [n]}", "{partial-key: [n]}", "global", "all"][..])), 6)), 1..5),
        credit in prop::sample::select(&[1, 5000, 1 << 24][..]),
        threads in 1..4_usize,
    ) {
        assert_delivers_everything(&bolts, credit, threads);
    }
}
