//! The sink of the benchmark of live changes. It reports each time that no tuple came for a while.

use std::time::{SystemTime, UNIX_EPOCH};

use gale::{Output, TaskState, Tuple};

/// Reading the clock for each tuple would cost more than the word count.
const TUPLES_BETWEEN_LOOKS: u32 = 64;
const SHORTEST_MICROS: i64 = 2000;

#[derive(Tuple)]
struct Any;

/// It is state, so that a gap is seen across a new instance.
#[derive(Tuple, Clone, Default)]
struct Last {
    micros: i64,
}

#[derive(Tuple)]
struct Gap {
    end: i64,
    micros: i64,
}

struct Gaps {
    tuples: u32,
}

#[gale::bolt]
impl Gaps {
    fn open() -> Self {
        Self { tuples: 0 }
    }

    fn process(&mut self, _: Any, last: &mut TaskState<Last>, out: &mut Output<Gap>) {
        self.tuples = (self.tuples + 1) % TUPLES_BETWEEN_LOOKS;
        if self.tuples == 1 {
            let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as i64;
            if last.micros > 0 && now - last.micros >= SHORTEST_MICROS {
                out.emit(Gap { end: now, micros: now - last.micros });
            }
            last.micros = now;
        }
    }
}
