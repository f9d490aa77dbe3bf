//! A spout of the numbers below `to`, dealt over `splits` splits.

use gale::{Output, Position, Progress, Settings, Split, Tuple};

#[derive(Tuple)]
struct With {
    to: i64,
    #[tuple(default = 1)]
    splits: i64,
    /// Report being caught up, rather than ended.
    #[tuple(default = false)]
    linger: bool,
}

#[derive(Tuple, Clone, Default)]
struct Sent {
    count: i64,
}

#[derive(Tuple)]
struct Number {
    n: i64,
    key: i64,
}

struct Numbers;

#[gale::spout]
impl Numbers {
    fn splits(with: &Settings<With>) -> Vec<String> {
        (0..with.splits).map(|split| split.to_string()).collect()
    }

    fn next(
        with: &Settings<With>,
        split: &Split,
        sent: &mut Position<Sent>,
        out: &mut Output<Number>,
    ) -> gale::Result<Progress> {
        let n = split.parse::<i64>()? + sent.count * with.splits;
        if n >= with.to {
            return Ok(if with.linger { Progress::CaughtUp } else { Progress::Ended });
        }
        out.emit(Number { n, key: n % 7 });
        sent.count += 1;
        Ok(Progress::More)
    }

    fn committed(split: &Split, sent: &Position<Sent>) {
        println!("committed {} of split {}", sent.count, &**split);
    }
}
