//! Keeps the largest running counts, and emits them on each tick. Ties go by the word.

use std::cmp::Reverse;

use gale::{Json, Output, Settings, TaskState, Tuple};

#[derive(Tuple)]
struct Count<'a> {
    word: &'a str,
    count: i64,
}

#[derive(Tuple)]
struct Rank<'a> {
    rank: usize,
    word: &'a str,
    count: i64,
}

#[derive(Tuple, Clone, Default)]
struct Best {
    /// The largest first.
    leaders: Json<Vec<(String, i64)>>,
}

#[derive(Tuple)]
struct With {
    #[tuple(default = 10)]
    size: usize,
}

struct Top;

#[gale::bolt]
impl Top {
    fn process(input: Count, with: &Settings<With>, best: &mut TaskState<Best>) {
        let beats = |(word, count): &(String, i64)| (Reverse(input.count), input.word) < (Reverse(*count), word);
        if best.leaders.len() >= with.size && !best.leaders.last().is_some_and(beats) {
            return;
        }
        let leaders = &mut best.leaders;
        let word = match leaders.iter().position(|(word, _)| word == input.word) {
            Some(place) => leaders.remove(place).0,
            None => input.word.to_owned(),
        };
        let place = leaders.partition_point(|leader| !beats(leader));
        leaders.insert(place, (word, input.count));
        leaders.truncate(with.size);
    }

    fn tick(best: &TaskState<Best>, out: &mut Output<Rank>) {
        for (rank, (word, count)) in (1..).zip(best.leaders.iter()) {
            out.emit(Rank { rank, word, count: *count });
        }
    }
}
