//! A spout of made-up sentences. The same position always gives the same one.

use gale::{Output, Position, Progress, Settings, Tuple};

const SUBJECTS: [&str; 5] = ["the wind", "a gull", "the ferry", "a kite", "the tide"];
const VERBS: [&str; 4] = ["crosses", "follows", "leaves", "finds"];
const OBJECTS: [&str; 3] = ["the harbour", "the open sea", "a small island"];

#[derive(Tuple)]
struct Line<'a> {
    line: &'a str,
}

#[derive(Tuple, Clone, Default)]
struct Sent {
    lines: u64,
}

#[derive(Tuple)]
struct With {
    /// Without it, the spout never ends.
    lines: Option<u64>,
}

#[derive(Default)]
struct Sentences {
    /// Only a cache: anything that matters is in the position.
    line: String,
}

#[gale::spout]
impl Sentences {
    fn next(&mut self, with: &Settings<With>, sent: &mut Position<Sent>, out: &mut Output<Line>) -> Progress {
        if with.lines.is_some_and(|lines| sent.lines >= lines) {
            return Progress::Ended;
        }
        let pick = |words: &[&'static str]| words[(sent.lines % words.len() as u64) as usize];
        self.line.clear();
        self.line.extend([pick(&SUBJECTS), " ", pick(&VERBS), " ", pick(&OBJECTS)]);
        out.emit(Line { line: &self.line });
        sent.lines += 1;
        Progress::More
    }
}
