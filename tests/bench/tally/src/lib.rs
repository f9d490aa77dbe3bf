//! The benchmark's sink. Like the peers' sinks, it sums every running count.

use gale::{Output, Task, TaskState, Tuple};

#[derive(Tuple)]
struct Count {
    count: i64,
}

#[derive(Tuple, Clone, Default)]
struct Sums {
    words: i64,
    checksum: i64,
}

#[derive(Tuple)]
struct Report {
    task: usize,
    words: i64,
    checksum: i64,
}

struct Tally;

#[gale::bolt]
impl Tally {
    fn process(input: Count, sums: &mut TaskState<Sums>) {
        sums.words += 1;
        sums.checksum += input.count;
    }

    fn tick(task: &Task, sums: &TaskState<Sums>, out: &mut Output<Report>) {
        out.emit(Report { task: task.index, words: sums.words, checksum: sums.checksum });
    }
}
