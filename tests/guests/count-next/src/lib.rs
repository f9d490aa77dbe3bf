//! A later version of `count`, with a field added in front of the old one.

use gale::{Keyed, Output, Tuple};

#[derive(Tuple)]
struct Word<'a> {
    word: &'a str,
}

#[derive(Tuple, Clone, Default)]
struct Seen {
    since_upgrade: Option<i64>,
    count: i64,
}

#[derive(Tuple)]
struct Count<'a> {
    word: &'a str,
    count: i64,
    since_upgrade: Option<i64>,
}

#[gale::bolt]
fn count(input: Word, seen: &mut Keyed<Seen>, out: &mut Output<Count>) {
    seen.count += 1;
    out.emit(Count { word: input.word, count: seen.count, since_upgrade: seen.since_upgrade });
    *seen.since_upgrade.get_or_insert(0) += 1;
}
