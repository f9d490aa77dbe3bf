//! Emits the running count of each word.

use gale::{Keyed, Output, Settings, Tuple};

#[derive(Tuple)]
struct Word<'a> {
    word: &'a str,
}

#[derive(Tuple)]
struct Count<'a> {
    word: &'a str,
    count: i64,
}

#[derive(Tuple, Clone, Default)]
struct Seen {
    count: i64,
}

#[derive(Tuple)]
struct With {
    #[tuple(default = 1)]
    step: i64,
}

#[gale::bolt]
fn count(input: Word, with: &Settings<With>, seen: &mut Keyed<Seen>, out: &mut Output<Count>) {
    seen.count += with.step;
    out.emit(Count { word: input.word, count: seen.count });
}
