//! Emits each word of a line.

use gale::{Output, Tuple};

#[derive(Tuple)]
struct Line<'a> {
    line: &'a str,
}

#[derive(Tuple)]
struct Word<'a> {
    word: &'a str,
}

#[gale::bolt]
fn split(input: Line, out: &mut Output<Word>) {
    for word in input.line.split_ascii_whitespace() {
        out.emit(Word { word });
    }
}
