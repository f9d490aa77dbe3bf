//! Another version of `count`, with the same output and more state. Some words bring out faults in it.

use gale::{Error, Keyed, Output, Result, Settings, Tuple};

#[derive(Tuple)]
struct Word<'a> {
    word: &'a str,
}

#[derive(Tuple, Clone, Default)]
struct Seen {
    /// How many of them this version has counted.
    own: i64,
    count: i64,
}

#[derive(Tuple)]
struct Count<'a> {
    word: &'a str,
    count: i64,
}

#[derive(Tuple)]
struct With {
    #[tuple(default = 1)]
    step: i64,
}

struct Recount;

#[gale::bolt]
impl Recount {
    fn open(with: &Settings<With>) -> Result<Self> {
        if with.step == 1 { Ok(Self) } else { Err(Error::new("it steps only by 1")) }
    }

    fn process(Word { word }: Word, seen: &mut Keyed<Seen>, out: &mut Output<Count>) -> Result {
        seen.own += 1;
        seen.count += if word == "skew" { 1000 } else { 1 };
        out.emit(Count { word, count: seen.count });
        if word == "poison" { Err(Error::new("it cannot count that")) } else { Ok(()) }
    }
}
