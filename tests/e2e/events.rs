//! Made-up events, a topology of every sort of window and join, and what `reference.py` makes of the same.

use serde_json::{Value, json};

use crate::harness::{Project, parse_lines, root, sorted};

/// In milliseconds, as are the events' times.
pub const LAG: i64 = 300;
pub const AGGREGATES: &str = "{tuples: count, tagged: count(tag), sum: sum(n), float_sum: sum(x), mean: mean(n), least: min(x), \
    most: max(n), last_in_order: max(tag), first: first(tag), last: last(x), tags: distinct(tag), all: collect(n)}";
pub const FIELDS: &str = "{key: string, device: string, at: time-ms, n: int, x: float, tag: string}";

/// Each window's name and settings, and the reference's arguments for it.
const WINDOWS: [(&str, &str, &str); 6] = [
    ("tumbling", "size: 500ms", "sliding 500 500"),
    ("uneven", "size: 700ms, slide: 300ms", "sliding 700 300"),
    ("deep", "size: 1030ms, slide: 50ms", "sliding 1030 50"),
    ("sparse", "size: 100ms, slide: 300ms", "sliding 100 300"),
    ("sessions", "gap: 60ms", "sessions 60"),
    ("staged", "gap: 90ms", "sessions 90"),
];
const OTHERS: [(&str, &str); 4] =
    [("totals", "totals 2000"), ("inner", "join 40 0"), ("outer", "join 40 1"), ("silence", "silences 1000")];

/// Writes `SIDE-N.jsonl`. No two events have one time, and none is more than `disorder` behind another of its file.
pub fn write_events(project: &Project, side: &str, (events, files): (usize, usize), disorder: i64, seed: u64) {
    let (mut random, mut at, mut lines) = (fastrand::Rng::with_seed(seed), -3000, vec![Vec::new(); files]);
    for _ in 0..events {
        at += if random.u8(..200) == 0 { random.i64(..).rem_euclid(3000) + 1 } else { random.i64(1..8) };
        let is_there = [(); 4].map(|()| random.u8(..8) > 0);
        let event = json!({
            "key": is_there[0].then(|| format!("key {}", "long ".repeat(random.usize(..9)))),
            "device": format!("d{}", random.u8(..120)),
            "at": at,
            "n": is_there[1].then(|| random.i64(-1000..1000)),
            "x": is_there[2].then(|| f64::from(random.i32(-400..400)) / 4.0),
            "tag": is_there[3].then(|| format!("é{}", "x".repeat(random.usize(..20)))),
        });
        lines[random.usize(..files)].push((at + random.i64(0..=disorder), format!("{event}\n")));
    }
    for (file, lines) in lines.into_iter().enumerate() {
        project.write(
            &format!("{side}-{file:02}.jsonl"),
            sorted(lines).into_iter().map(|(_, line)| line).collect::<String>(),
        );
    }
}

pub fn write_both(project: &Project, events: usize, seed: u64) {
    write_events(project, "left", (events, 3), LAG, seed);
    write_events(project, "right", (events, 2), LAG, seed + 1000);
}

/// `spout` has more keys for the spouts.
pub fn spec(spout: &str, [readers, executors, tasks]: [usize; 3]) -> String {
    let size = format!("parallelism: {executors}, tasks: {}", tasks.max(executors));
    let read = |side, fields| {
        format!(
            "  {side}: {{use: file, parallelism: {readers}, time: {{field: at, lag: {LAG}ms}}, with: {{path: '{side}-*', format: jsonl, fields: {fields}}}, {spout}}}\n"
        )
    };
    let mut spec = format!(
        "spouts:\n{}{}bolts:\n",
        read("left", FIELDS),
        read("right", "{key: string, at: time-ms, tag: string}")
    );
    for (name, shape, _) in WINDOWS {
        let deliver = if name == "staged" { "committed" } else { "immediate" };
        spec += &format!(
            "  {name}: {{use: window, {size}, deliver: {deliver}, with: {{{shape}, late: drop, aggregate: {AGGREGATES}}}, inputs: {{left: {{fields: [key]}}}}}}\n"
        );
    }
    for (name, kind) in [("inner", "inner"), ("outer", "left")] {
        spec += &format!(
            "  {name}: {{use: join, {size}, with: {{kind: {kind}, within: 40ms}}, inputs: {{left: {{fields: [key]}}, right: {{fields: [key]}}}}}}\n"
        );
    }
    spec += &format!(
        "  totals: {{use: window, {size}, with: {{size: 2s, late: drop, aggregate: {{tuples: sum(tuples)}}}}, inputs: {{tumbling: global}}}}\n"
    );
    spec += &format!(
        "  silence: {{use: examples/silence, {size}, with: {{seconds: 1}}, inputs: {{left: {{fields: [device]}}}}}}\n"
    );
    for (name, reference) in outputs() {
        let columns =
            if reference.starts_with("join") { "[key, left_at, device, right_at, right_tag]" } else { "null" };
        spec += &format!(
            "  save-{name}: {{use: file, with: {{dir: {name}, columns: {columns}, existing: replace}}, inputs: {{{name}: global}}}}\n"
        );
    }
    spec
}

fn outputs() -> impl Iterator<Item = (&'static str, &'static str)> {
    WINDOWS.into_iter().map(|(name, _, reference)| (name, reference)).chain(OTHERS)
}

#[track_caller]
pub fn assert_as_reference(project: &Project, found: Vec<Value>, arguments: &str) {
    let output = project
        .program("python3")
        .arg(root().join("tests/e2e/reference.py"))
        .args(arguments.split(' '))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let lines = |mut rows: Vec<Value>| {
        rows.iter_mut().for_each(Value::sort_all_objects);
        sorted(rows.iter().map(Value::to_string).collect())
    };
    let (found, expected) = (lines(found), lines(parse_lines(str::from_utf8(&output.stdout).unwrap())));
    let difference = found.iter().zip(&expected).find(|(found, expected)| found != expected);
    assert!(
        !expected.is_empty() && found == expected,
        "{arguments}: {} of {} rows; {difference:#?}",
        found.len(),
        expected.len()
    );
}

/// Checks all that [`spec`] writes.
#[track_caller]
pub fn assert_all_as_reference(project: &Project) {
    outputs().for_each(|(name, reference)| assert_as_reference(project, project.tuples(name), reference));
}
