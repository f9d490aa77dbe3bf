//! `kill -9` at random moments. `GALE_KILLS=200 tests/run crashes` is the long version.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::harness::{Project, assert_running_counts, count_words, genesis, ints, sorted};

pub fn kills() -> usize {
    std::env::var("GALE_KILLS").map_or(30, |kills| kills.parse().unwrap())
}

/// Starts a run and kills it within `millis`. Returns what it wrote to standard error, and whether it ended first.
pub fn run_briefly(project: &Project, random: &mut fastrand::Rng, millis: u64) -> (String, bool) {
    let running = project.start();
    std::thread::sleep(Duration::from_micros(random.u64(..millis * 1000)));
    running.signal(libc::SIGKILL);
    let ended = running.wait();
    // A run that is killed just after its last commit has finished, and the next one would start anew.
    let has_finished = ended.status == Some(0) || ended.stderr.contains("holds parts already");
    assert!(ended.status.is_none() || has_finished, "{}", ended.stderr);
    (ended.stderr, has_finished)
}

fn word_count(rate: u32, [split, count, save]: [usize; 3]) -> String {
    format!(
        "
epoch: 5ms
spouts: {{lines: {{use: file, parallelism: {split}, rate: {rate}, with: {{path: 'text-*'}}}}}}
bolts:
  split: {{use: examples/split, parallelism: {split}, inputs: {{lines: shuffle}}}}
  count: {{use: examples/count, parallelism: 2, tasks: {count}, inputs: {{split: {{fields: [word]}}}}}}
  save: {{use: file, tasks: {save}, with: {{dir: out, part-size: 64KiB}}, inputs: {{count: shuffle}}}}
  top: {{use: examples/top, with: {{size: 1}}, inputs: {{count: global}}}}
  best: {{use: file, with: {{dir: best}}, inputs: {{top: global}}}}"
    )
}

/// Kills a word count again and again, with `sizes` for each run, and then lets it finish.
/// Returns each part as it was after each kill.
fn survive_kills(
    seed: u64,
    sizes: impl Fn(&mut fastrand::Rng) -> [usize; 3],
) -> (Project, Vec<BTreeMap<String, String>>) {
    let (project, text, mut random) = (Project::new(), genesis().repeat(kills()), fastrand::Rng::with_seed(seed));
    project
        .write("text-1", &text)
        .write("text-2", &text)
        .spec(&word_count(1, [1, 2, 1]))
        .gale(&["check", "spec.yaml"])
        .expect(0, &[]);
    let (mut seen, mut in_recovery, mut in_commit) = (Vec::new(), 0, 0);
    while seen.len() < kills() || in_recovery == 0 || in_commit == 0 || project.list("out").is_empty() {
        project.spec(&word_count(5000, sizes(&mut random)));
        let millis = if seen.len() % 3 == 0 { 15 } else { 100 };
        let (stderr, has_finished) = run_briefly(&project, &mut random, millis);
        assert!(!has_finished, "the text is too short for so many kills");
        in_recovery += usize::from(!project.list("out").is_empty() && !stderr.contains("goes on from"));
        // A file with a `#` is one that a commit was in the middle of.
        in_commit += usize::from(
            stderr.contains("goes on from") && project.list(".gale/test").iter().any(|name| name.contains('#')),
        );
        seen.push(
            project.list("out").into_iter().map(|name| (name.clone(), project.read(&format!("out/{name}")))).collect(),
        );
        // Only the end of each part is kept, or the long version would hold the output hundreds of times.
        seen.last_mut()
            .into_iter()
            .flat_map(BTreeMap::values_mut)
            .for_each(|part: &mut String| *part = format!("{} {}", part.len(), &part[part.len().saturating_sub(60)..]));
    }
    eprintln!("seed {seed}: {} kills, {in_recovery} before the recovery was over, {in_commit} in a commit", seen.len());
    project.spec(&word_count(u32::MAX, sizes(&mut random))).run().expect(0, &["goes on from"]);

    let counts = count_words(&text.repeat(2));
    assert_running_counts(&project.tuples("out"), &counts);
    assert_eq!(project.tuples("best"), [serde_json::json!({"rank": 1, "word": "the", "count": counts["the"]})]);
    assert!(project.list(".gale/test").len() <= 7, "{:?}", project.list(".gale/test"));
    (project, seen)
}

#[test]
fn no_tuple_is_lost_or_repeated_and_nothing_published_is_taken_back() {
    let (project, seen) = survive_kills(1, |_| [2, 4, 2]);
    for (earlier, later) in seen.iter().zip(&seen[1..]) {
        for (name, then) in earlier.iter().filter(|(name, then)| later.get(*name) != Some(then)) {
            let length = |part: &str| part.split_once(' ').unwrap().0.parse::<usize>().unwrap();
            assert!(length(&later[name]) > length(then), "{name} shrank or changed");
            assert!(
                project.read(&format!("out/{name}"))[..length(then)].ends_with(then.split_once(' ').unwrap().1),
                "{name} changed"
            );
        }
    }
}

#[test]
fn no_tuple_is_lost_or_repeated_when_every_run_has_another_size() {
    survive_kills(2, |random| [random.usize(1..4), random.usize(2..9), random.usize(1..4)]);
}

#[test]
fn committed_bolts_in_a_row_see_the_same_ids_again_and_end_exactly_once() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..kills().div_ceil(10) {
        let project = Project::with_spec(
            "
epoch: 10ms
spouts: {numbers: {use: guests/numbers, parallelism: 2, rate: 10000, with: {to: 700, splits: 3}}}
bolts:
  stamp: {use: guests/stamp, deliver: committed, parallelism: 2, inputs: {numbers: {fields: [key]}}}
  probe: {use: guests/probe, deliver: committed, keep: [count], with: {note: last, mishap: panic, every: 100}, inputs: {stamp: shuffle}}
  save: {use: file, with: {dir: out}, inputs: {probe: global}}
  failed: {use: file, with: {dir: failed}, inputs: {probe.errors: global}}",
        );
        project.gale(&["check", "spec.yaml"]).expect(0, &[]);
        let mut sent = BTreeSet::new();
        for patience in 30.. {
            let (stderr, has_finished) = run_briefly(&project, &mut random, patience);
            let whole_lines = stderr.split_inclusive('\n').filter(|line| line.ends_with('\n'));
            sent.extend(
                whole_lines
                    .filter_map(|line| line.split_once("] sent ")?.1.split_once(" as "))
                    .map(|(n, id)| (n.to_owned(), id.to_owned())),
            );
            if has_finished {
                break;
            }
        }
        assert_eq!((sent.len(), sent.iter().map(|(_, id)| id).collect::<BTreeSet<_>>().len()), (700, 700));
        let out = project.tuples("out");
        assert_eq!(sorted(ints(&out, "n")), (0..700).filter(|n| n % 100 != 0).collect::<Vec<_>>());
        assert_eq!((ints(&out, "handled"), project.tuples("failed").len()), ((1..=693).collect(), 7));
        assert_eq!(ints(&project.state("stamp", &[]), "key").len(), 7);
        assert!(project.state("stamp", &[]).iter().all(|row| row["count"] == 100.0));
    }
}
