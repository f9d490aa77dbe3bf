//! Emits the words with the largest counts in each window, once all its counts have come. Ties go by the word.

use std::cmp::Reverse;

use gale::{Json, Keyed, Output, Settings, Time, Timer, Tuple};

#[derive(Tuple)]
struct Count<'a> {
    word: &'a str,
    count: i64,
    end: Time,
}

/// The key.
#[derive(Tuple)]
struct Window {
    end: Time,
}

#[derive(Tuple)]
struct Ranked<'a> {
    end: Time,
    rank: usize,
    word: &'a str,
    count: i64,
}

#[derive(Tuple, Clone, Default)]
struct Best {
    /// The largest first.
    leaders: Json<Vec<(String, i64)>>,
    complete: Timer,
}

#[derive(Tuple)]
struct With {
    #[tuple(default = 10)]
    size: usize,
}

struct Rank;

#[gale::bolt]
impl Rank {
    fn process(input: Count, with: &Settings<With>, best: &mut Keyed<Best>) {
        let place = best
            .leaders
            .partition_point(|(word, count)| (Reverse(*count), &**word) < (Reverse(input.count), input.word));
        if place < with.size {
            best.leaders.insert(place, (input.word.to_owned(), input.count));
            best.leaders.truncate(with.size);
            best.complete.set(input.end);
        }
    }

    fn timer(Window { end }: Window, best: &mut Keyed<Best>, out: &mut Output<Ranked>) {
        for (rank, (word, count)) in (1..).zip(best.leaders.iter()) {
            out.emit(Ranked { end, rank, word, count: *count });
        }
        best.delete();
    }
}
