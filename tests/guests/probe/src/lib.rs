//! Passes numbers on with its task's index, and misbehaves as its settings say.

use std::time::Duration;

use gale::{DirectOutput, Error, Output, Result, Settings, Task, TaskState, Tuple};

#[derive(Tuple)]
struct With {
    /// Emitted with each tuple.
    note: Option<String>,
    /// What befalls each number that `every` divides.
    #[tuple(default = "nothing")]
    mishap: String,
    #[tuple(default = 1)]
    every: i64,
    /// Numbers from this one on are spared.
    until: Option<i64>,
    /// How often `flake` and `vanish` happen to each number.
    #[tuple(default = 2)]
    times: u8,
}

#[derive(Tuple)]
struct Number {
    n: i64,
}

#[derive(Tuple)]
struct Seen<'a> {
    n: i64,
    task: usize,
    /// How many tuples the task has handled, this one included.
    handled: i64,
    note: Option<&'a str>,
}

#[derive(Tuple, Clone, Default)]
struct Handled {
    count: i64,
}

struct Probe {
    /// The number that last went wrong, and how often.
    tries: (i64, u8),
}

#[gale::bolt]
impl Probe {
    fn open(with: &Settings<With>) -> Result<Self> {
        if with.every < 1 {
            return Err(Error::new("`every` must be 1 or more"));
        }
        Ok(Self { tries: (-1, 0) })
    }

    fn process(
        &mut self,
        Number { n }: Number,
        with: &Settings<With>,
        task: &Task,
        handled: &mut TaskState<Handled>,
        out: &mut Output<Seen>,
        #[stream("dealt")] dealt: &mut DirectOutput<Number>,
    ) -> Result {
        // The work comes first, so that a mishap has something to take back.
        handled.count += 1;
        out.emit(Seen { n, task: task.index, handled: handled.count, note: with.note.as_deref() });
        dealt.emit_to(n as usize % dealt.tasks(), Number { n });
        if n % with.every != 0 || with.until.is_some_and(|until| n >= until) {
            return Ok(());
        }
        self.tries = (n, if self.tries.0 == n { self.tries.1 + 1 } else { 1 });
        match with.mishap.as_str() {
            "error" => return Err(Error::new(format_args!("{n} is unlucky"))),
            "flake" if self.tries.1 <= with.times => return Err(Error::new("not this time")),
            "vanish" if self.tries.1 <= with.times => return Err(Error::unavailable("the service is away")),
            "panic" => give_up(n),
            "compute" => (0..100_000_000).for_each(|step| _ = std::hint::black_box(step)),
            "dawdle" => std::thread::sleep(Duration::from_millis(1)),
            "sleep" => std::thread::sleep(Duration::from_secs(3600)),
            "loop" => while std::hint::black_box(true) {},
            "allocate" => loop {
                std::mem::forget(std::hint::black_box(vec![1_u8; 1 << 20]));
            },
            "recurse" => _ = recurse(0),
            _ => {}
        }
        Ok(())
    }
}

#[inline(never)]
fn give_up(n: i64) {
    println!("giving up");
    panic!("{n} is fatal");
}

fn recurse(depth: u64) -> u64 {
    if std::hint::black_box(depth) == u64::MAX { 0 } else { std::hint::black_box(recurse(depth + 1)) + 1 }
}
