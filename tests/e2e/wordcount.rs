//! Word count, against an independent count.

use std::collections::BTreeMap;

use crate::harness::{Project, count_words, genesis, root};

const NON_LATIN: &str = "Ἐν ἀρχῇ ἦν ὁ λόγος, καὶ ὁ λόγος ἦν\r\n風 が 吹く 風\tветер дует ветер\n\n🌬️ 🌬️ الريح تهب الريح no\u{a0}break достопримечательность достопримечательность";

#[test]
fn every_running_count_comes_once_and_in_order_at_any_size() {
    for text in [genesis().repeat(4), NON_LATIN.to_owned(), String::new()] {
        for (parallelism, tasks) in [(1, 1), (2, 2), (3, 8), (1, 50), (4, 720)] {
            let project = Project::with_spec(&format!(
                "
spouts: {{lines: {{use: file, with: {{path: text.txt}}}}}}
bolts:
  split: {{use: examples/split, parallelism: {parallelism}, inputs: {{lines: shuffle}}}}
  count: {{use: examples/count, parallelism: {parallelism}, tasks: {tasks}, inputs: {{split: {{fields: [word]}}}}}}
  save: {{use: file, with: {{dir: out}}, inputs: {{count: global}}}}"
            ));
            project.write("text.txt", &text).run();
            let mut counts = BTreeMap::new();
            for tuple in project.tuples("out") {
                let count = counts.entry(tuple["word"].as_str().unwrap().to_owned()).or_insert(0);
                *count += 1;
                assert_eq!(tuple["count"], *count, "{tuple}");
            }
            assert_eq!(counts, count_words(&text), "{parallelism} executors, {tasks} tasks");
        }
    }
}

#[test]
fn the_readme_command_prints_the_ten_most_frequent_words() {
    let ended = Project::new()
        .gale(&["run", root().join("specs/wordcount.yaml").to_str().unwrap()])
        .expect(0, &["finished in", "1,299"]);
    let mut expected: Vec<_> = count_words(&genesis()).into_iter().collect();
    expected.sort_by_key(|(_, count)| -count);
    let expected = expected.iter().take(10).zip(1..).map(|((word, count), rank)| format!("{rank} {word} {count}"));
    let printed: Vec<_> =
        ended.stdout.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(printed, ["rank word count".to_owned()].into_iter().chain(expected).collect::<Vec<_>>());
}

#[test]
fn a_path_from_set_is_relative_to_the_current_folder() {
    let project = Project::new();
    project.write("mine.txt", "b a b");
    let ended = project
        .gale(&["run", root().join("specs/wordcount.yaml").to_str().unwrap(), "--set", "input=mine.txt"])
        .expect(0, &[]);
    assert_eq!(
        ended.stdout.split_whitespace().collect::<Vec<_>>(),
        ["rank", "word", "count", "1", "b", "2", "2", "a", "1"]
    );
}

#[test]
fn the_access_log_example_agrees_with_a_plain_reading_of_the_log() {
    let project = Project::new();
    let ended = project
        .gale(&["run", root().join("specs/access-log.yaml").to_str().unwrap(), "--set", "out=out"])
        .expect(0, &[]);
    let log = std::fs::read_to_string(root().join("specs/data/access.log")).unwrap();
    let (whole, cut): (Vec<Vec<&str>>, Vec<_>) =
        log.lines().map(|line| line.split(' ').collect::<Vec<_>>()).partition(|words| words.len() > 9);
    let home_visits = whole.iter().filter(|words| words[6] == "/" && words[8] < "400").count();
    assert_eq!(
        ended.stdout.lines().nth(1).unwrap().split_whitespace().collect::<Vec<_>>(),
        ["1", "/", &home_visits.to_string()]
    );
    assert_eq!(project.parts("out/faults").lines().count() - 1, whole.iter().filter(|words| words[8] >= "500").count());
    let rejects: Vec<_> = project.tuples("out/rejects").iter().map(|reject| reject["tuple"]["line"].clone()).collect();
    assert_eq!(rejects, [cut[0].join(" ")]);
}

#[test]
fn the_wasm_spout_example_ends_with_its_totals() {
    let spec = root().join("specs/sentences.yaml");
    let ended = Project::new()
        .gale(&["run", spec.to_str().unwrap(), "--set", "lines=60", "--set", "rate=100000"])
        .expect(0, &[]);
    // `the` starts three subjects in five and two objects in three.
    assert_eq!(ended.stdout.lines().rev().nth(2).unwrap().split_whitespace().collect::<Vec<_>>(), ["1", "the", "76"]);
}
