//! A spout with no end, whose Nth tuple is the word N modulo `keys`.

use gale::{Output, Position, Progress, Settings, Tuple};

#[derive(Tuple)]
struct With {
    keys: i64,
}

#[derive(Tuple, Clone, Default)]
struct Sent {
    count: i64,
}

#[derive(Tuple)]
struct Word<'a> {
    word: &'a str,
}

#[gale::spout]
fn words(with: &Settings<With>, sent: &mut Position<Sent>, out: &mut Output<Word>) -> Progress {
    let (mut digits, mut start, mut rest) = ([b'0'; 20], 20, sent.count % with.keys);
    while rest > 0 || start == digits.len() {
        start -= 1;
        (digits[start], rest) = (b'0' + (rest % 10) as u8, rest / 10);
    }
    out.emit(Word { word: str::from_utf8(&digits[start..]).unwrap_or_default() });
    sent.count += 1;
    Progress::More
}
