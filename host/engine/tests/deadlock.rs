//! Any graph of bolts ends, with every tuple delivered, however little credit there is and
//! however it is spread over workers.

use std::path::Path;
use std::sync::{Arc, Mutex};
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

#[derive(Default)]
struct SharedPointer(Mutex<Pointer>);

#[async_trait]
impl Register for SharedPointer {
    async fn read(&self) -> Result<Pointer, RunError> {
        Ok(Pointer::default())
    }

    async fn write(&self, pointer: &Pointer) -> Result<(), RunError> {
        assert!(pointer.epoch >= std::mem::replace(&mut *self.0.lock().unwrap(), pointer.clone()).epoch);
        Ok(())
    }
}

/// The two ends of a channel. One with little room is slow, so that the other channel overtakes it.
fn channel(room: usize) -> [Channel; 2] {
    <[_; 2]>::from(tokio::io::duplex(room))
        .map(tokio::io::split)
        .map(|(reader, writer)| Channel { reader: Box::new(reader), writer: Box::new(writer) })
}

/// Starts each worker, with executors dealt out at random. `meddle` may take the place of a channel's end.
fn start(
    spec: &str,
    credit: usize,
    workers: usize,
    meddle: impl Fn(&mut Peer),
) -> Vec<tokio::task::JoinHandle<Result<(Outcome, Stats), RunError>>> {
    let check = || Spec::parse(Path::new("graph.yaml"), spec, &[]).unwrap().check(&mut Relay::default()).unwrap();
    let (mut random, mut placement) = (fastrand::Rng::with_seed(spec.len() as u64), Placement::alone(&check().0));
    placement.seats.iter_mut().flatten().for_each(|seat| seat.worker = random.usize(..workers));
    let mut peers: Vec<Vec<Peer>> = (0..workers).map(|_| Vec::new()).collect();
    for (first, second) in (0..workers).flat_map(|second| (0..second).map(move |first| (first, second))) {
        let [control, tuples] = [(); 2].map(|()| channel(if random.bool() { 7 } else { 1 << 16 }));
        for (((own, worker), control), tuples) in
            [(first, second), (second, first)].into_iter().zip(control).zip(tuples)
        {
            peers[own].push(Peer {
                worker,
                name: format!("worker {worker}"),
                control,
                tuples,
                runtime: tokio::runtime::Handle::current(),
            });
        }
    }
    peers[LEAD].iter_mut().for_each(meddle);
    let (objects, register) = (Arc::new(object_store::memory::InMemory::new()), Arc::new(SharedPointer::default()));
    let store = Arc::new(Store::from(Shared {
        objects,
        place: "memory".into(),
        is_folder: false,
        mark: Mark::default(),
        register,
        generation: 1,
    }));
    let start = |(worker, peers)| {
        let ((plan, code), placement) = (check(), Placement { worker, workers, ..placement.clone() });
        let options = Options { credit, ..Options::new(Arc::new(Relay::default()), store.clone()) };
        tokio::spawn(async move {
            let topology = Topology::join(Arc::new(plan), code, options, &placement, peers).await?;
            let stats = topology.stats();
            topology.run().await.map(|outcome| (outcome, stats))
        })
    };
    peers.into_iter().enumerate().map(start).collect()
}

#[tokio::test]
async fn an_unsound_frame_breaks_its_link_and_nothing_else() {
    let spec = "name: graph\nspouts: {c0: {use: relay}}\nbolts: {c1: {use: relay, parallelism: 9, inputs: {c0: all}}}";
    let frame = |numbers: &[u32]| {
        [&[4 * numbers.len() as u32], numbers].concat().iter().flat_map(|number| number.to_le_bytes()).collect()
    };
    let unsound: [(Vec<u8>, &str); 5] = [
        (u32::MAX.to_le_bytes().into(), "past the limit of 1024 MiB"),
        (frame(&[7, 0, 0, 0]), "malformed"),
        (frame(&[1, 0, 5, 0]), "malformed"),
        (frame(&[1, 0, 0, 0, u32::MAX, 0]), "malformed"),
        (frame(&[1, 0, 0, u32::MAX, 1]), "malformed"),
    ];
    for (bytes, cause) in unsound {
        let workers = start(spec, 1000, 2, |peer| peer.tuples.reader = Box::new(std::io::Cursor::new(bytes.clone())));
        for (worker, running) in workers.into_iter().enumerate() {
            let RunError { blame, message } = running.await.unwrap().err().unwrap();
            assert!(blame == Blame::Outside && (worker != LEAD || message.contains(cause)), "{message}");
        }
    }
}

/// A bolt's executors, its tasks beyond those, and the grouping of each earlier component that it reads.
type Shape = (usize, usize, Vec<Option<&'static str>>);

fn assert_delivers_everything(bolts: &[Shape], credit: usize, threads: usize, workers: usize) {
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
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_time().build().unwrap();
    let emitted: Vec<u64> = runtime.block_on(async {
        let mut all = Vec::new();
        for worker in start(&spec, credit, workers, |_| {}) {
            let ended = tokio::time::timeout(Duration::from_secs(60), worker).await;
            let (outcome, stats) = ended.unwrap_or_else(|_| panic!("deadlock in:\n{spec}")).unwrap().unwrap();
            assert_eq!(outcome, Outcome::Finished);
            all.push(stats);
        }
        (0..expected.len()).map(|id| all[LEAD].counts(ComponentId(id)).tuples.emitted).collect()
    });
    assert_eq!(emitted, expected, "{spec}");
}

#[test]
fn a_diamond_ends_with_one_byte_of_credit_and_many_tasks_on_one_executor() {
    let (by_key, shuffle) = (Some("{fields: [n]}"), Some("shuffle"));
    let diamond = [(1, 99, vec![by_key]), (2, 0, vec![shuffle]), (1, 49, vec![None, None, shuffle, by_key])];
    assert_delivers_everything(&diamond, 1, 1, 1);
    assert_delivers_everything(&diamond, 1, 4, 1);
    assert_delivers_everything(&diamond, 1, 2, 3);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(100) })]

    #[test]
    fn any_graph_ends_with_every_tuple_delivered(
        bolts in prop::collection::vec((1..4_usize, 0..3_usize, prop::collection::vec(prop::option::of(prop::sample::select(&["shuffle", "{fields: [n]}", "{partial-key: [n]}", "global", "all"][..])), 6)), 1..5),
        credit in prop::sample::select(&[1, 5000, 1 << 24][..]),
        threads in 1..4_usize,
        workers in 1..4_usize,
    ) {
        assert_delivers_everything(&bolts, credit, threads, workers);
    }
}
