//! The aggregates whose state has a fixed size. Each keeps a column of states, one for each slice.

use gale_engine::{Column, ColumnBuilder, Value};
use gale_spec::Kind;

use super::aggregate::{Aggregate, Function};
use super::datum::{Datum, bytes_of, compare, value_of};

/// The tuples of a call that count: each one's row, slice and time.
pub(super) type Placed = [(u32, u32, i64)];

/// One aggregate of every slice.
pub(super) trait States: Send {
    /// The ending of the name, and the kind, of each field that it is stored as.
    fn stored(&self) -> Vec<(&'static str, Kind)>;
    fn grow(&mut self, slices: usize);
    fn add(&mut self, placed: &Placed, values: &Column);
    /// Adds each pair's second slice to its first, in order.
    fn merge(&mut self, pairs: &[(u32, u32)]);
    fn clear(&mut self, slices: &[u32]);
    fn result(&self, slice: u32) -> Result<Value<'_>, String>;
    fn save(&self, slice: u32, columns: &mut [ColumnBuilder]);
    fn load(&mut self, slice: u32, columns: &[Column], row: usize);
}

/// `None` for an aggregate that grows with its tuples.
pub(super) fn states_of(aggregate: &Aggregate) -> Option<Box<dyn States>> {
    fn boxed<F: Fold>(fold: F) -> Option<Box<dyn States>> {
        Some(Box::new(Folded { fold, states: Vec::new() }))
    }
    let (function, kind, is_mean) = (aggregate.function, aggregate.kind(), aggregate.function == Function::Mean);
    match function {
        Function::Count => boxed(Count),
        Function::Sum | Function::Mean if kind == Kind::Int => boxed(IntSum { is_mean }),
        Function::Sum | Function::Mean => boxed(FloatSum { is_mean }),
        Function::Min | Function::Max | Function::First | Function::Last => boxed(Pick { function, kind }),
        Function::Distinct | Function::Collect => None,
    }
}

trait Fold: Send + 'static {
    /// The default is that of no values.
    type State: Clone + Default + Send;

    fn stored(&self) -> Vec<(&'static str, Kind)>;
    /// The value is not null.
    fn add(&self, state: &mut Self::State, value: Value<'_>, time: i64);
    fn merge(&self, state: &mut Self::State, more: &Self::State);
    fn result<'a>(&self, state: &'a Self::State) -> Result<Value<'a>, String>;
    fn save<'a>(&self, state: &'a Self::State) -> impl IntoIterator<Item = Value<'a>>;
    /// The values are null if the aggregate was added after they were saved.
    fn load(&self, values: &[Value<'_>]) -> Option<Self::State>;
}

struct Folded<F: Fold> {
    fold: F,
    states: Vec<F::State>,
}

impl<F: Fold> States for Folded<F> {
    fn stored(&self) -> Vec<(&'static str, Kind)> {
        self.fold.stored()
    }

    fn grow(&mut self, slices: usize) {
        self.states.resize(slices, F::State::default());
    }

    fn add(&mut self, placed: &Placed, values: &Column) {
        for (row, slice, time) in placed {
            match values.get(*row as usize) {
                Value::Null => {}
                value => self.fold.add(&mut self.states[*slice as usize], value, *time),
            }
        }
    }

    fn merge(&mut self, pairs: &[(u32, u32)]) {
        for (into, from) in pairs {
            let [into, from] = self.states.get_disjoint_mut([*into as usize, *from as usize]).expect("they differ");
            self.fold.merge(into, from);
        }
    }

    fn clear(&mut self, slices: &[u32]) {
        slices.iter().for_each(|slice| self.states[*slice as usize] = F::State::default());
    }

    fn result(&self, slice: u32) -> Result<Value<'_>, String> {
        self.fold.result(&self.states[slice as usize])
    }

    fn save(&self, slice: u32, columns: &mut [ColumnBuilder]) {
        columns
            .iter_mut()
            .zip(self.fold.save(&self.states[slice as usize]))
            .for_each(|(column, value)| column.push(value));
    }

    fn load(&mut self, slice: u32, columns: &[Column], row: usize) {
        let values: smallvec::SmallVec<[Value<'_>; 4]> = columns.iter().map(|column| column.get(row)).collect();
        self.fold.load(&values).iter().for_each(|saved| self.fold.merge(&mut self.states[slice as usize], saved));
    }
}

struct Count;

impl Fold for Count {
    type State = i64;

    fn stored(&self) -> Vec<(&'static str, Kind)> {
        vec![("", Kind::Int)]
    }

    fn add(&self, count: &mut i64, _: Value<'_>, _: i64) {
        *count += 1;
    }

    fn merge(&self, count: &mut i64, more: &i64) {
        *count += more;
    }

    fn result<'a>(&self, count: &'a i64) -> Result<Value<'a>, String> {
        Ok(Value::Int(*count))
    }

    fn save<'a>(&self, count: &'a i64) -> impl IntoIterator<Item = Value<'a>> {
        [Value::Int(*count)]
    }

    fn load(&self, values: &[Value<'_>]) -> Option<i64> {
        if let [Value::Int(count)] = values { Some(*count) } else { None }
    }
}

/// It has room to spare, so whether a sum overflows does not depend on the order of its tuples.
struct IntSum {
    is_mean: bool,
}

impl Fold for IntSum {
    type State = (i128, i64);

    fn stored(&self) -> Vec<(&'static str, Kind)> {
        vec![("", Kind::Int), ("$carry", Kind::Int), ("$count", Kind::Int)]
    }

    fn add(&self, state: &mut Self::State, value: Value<'_>, _: i64) {
        if let Value::Int(int) = value {
            self.merge(state, &(int.into(), 1));
        }
    }

    fn merge(&self, state: &mut Self::State, (sum, count): &Self::State) {
        *state = (state.0 + sum, state.1 + count);
    }

    fn result<'a>(&self, (sum, count): &'a Self::State) -> Result<Value<'a>, String> {
        match (count, self.is_mean) {
            (0, _) => Ok(Value::Null),
            (_, true) => Ok(Value::Float(*sum as f64 / *count as f64)),
            (_, false) => {
                i64::try_from(*sum).map(Value::Int).map_err(|_| format!("overflows: {sum} does not fit in an int"))
            }
        }
    }

    fn save<'a>(&self, (sum, count): &'a Self::State) -> impl IntoIterator<Item = Value<'a>> {
        [*sum as i64, ((sum - i128::from(*sum as i64)) >> 64) as i64, *count].map(Value::Int)
    }

    fn load(&self, values: &[Value<'_>]) -> Option<Self::State> {
        let [Value::Int(low), Value::Int(carry), Value::Int(count)] = *values else { return None };
        Some(((i128::from(carry) << 64) + i128::from(low), count))
    }
}

/// It keeps what rounding loses, so the order of its tuples hardly matters.
struct FloatSum {
    is_mean: bool,
}

#[derive(Clone, Default)]
struct Compensated {
    sum: f64,
    lost: f64,
    /// The sum of the values that are infinite or NaN, which tells them from an overflow.
    unbounded: f64,
    count: i64,
}

impl Fold for FloatSum {
    type State = Compensated;

    fn stored(&self) -> Vec<(&'static str, Kind)> {
        vec![("", Kind::Float), ("$lost", Kind::Float), ("$unbounded", Kind::Float), ("$count", Kind::Int)]
    }

    fn add(&self, state: &mut Compensated, value: Value<'_>, _: i64) {
        if let Value::Float(float) = value {
            let (sum, unbounded) = if float.is_finite() { (float, 0.0) } else { (0.0, float) };
            self.merge(state, &Compensated { sum, lost: 0.0, unbounded, count: 1 });
        }
    }

    fn merge(&self, state: &mut Compensated, more: &Compensated) {
        let sum = state.sum + more.sum;
        let taken_of_more = sum - state.sum;
        state.lost += more.lost + (state.sum - (sum - taken_of_more)) + (more.sum - taken_of_more);
        (state.sum, state.unbounded, state.count) = (sum, state.unbounded + more.unbounded, state.count + more.count);
    }

    fn result<'a>(&self, Compensated { sum, lost, unbounded, count }: &'a Compensated) -> Result<Value<'a>, String> {
        match sum + lost {
            _ if *count == 0 => Ok(Value::Null),
            _ if *unbounded != 0.0 => Ok(Value::Float(*unbounded)),
            sum if sum.is_finite() => Ok(Value::Float(if self.is_mean { sum / *count as f64 } else { sum })),
            _ => Err("overflows: the sum does not fit in a float".to_owned()),
        }
    }

    fn save<'a>(&self, state: &'a Compensated) -> impl IntoIterator<Item = Value<'a>> {
        [Value::Float(state.sum), Value::Float(state.lost), Value::Float(state.unbounded), Value::Int(state.count)]
    }

    fn load(&self, values: &[Value<'_>]) -> Option<Compensated> {
        let [Value::Float(sum), Value::Float(lost), Value::Float(unbounded), Value::Int(count)] = *values else {
            return None;
        };
        Some(Compensated { sum, lost, unbounded, count })
    }
}

/// One of the values, with its time.
struct Pick {
    function: Function,
    kind: Kind,
}

impl Pick {
    #[inline]
    fn offer(&self, state: &mut Option<(i64, Datum)>, time: i64, bytes: &[u8]) {
        let is_better = state.as_ref().is_none_or(|(best_time, best)| match self.function {
            Function::Min => compare(bytes, best).is_lt(),
            Function::Max => compare(bytes, best).is_gt(),
            Function::First => time < *best_time,
            _ => time >= *best_time,
        });
        if is_better {
            *state = Some((time, Datum::from_slice(bytes)));
        }
    }

    fn value<'a>(&self, state: &'a Option<(i64, Datum)>) -> Value<'a> {
        state.as_ref().map_or(Value::Null, |(_, bytes)| value_of(self.kind, bytes))
    }
}

impl Fold for Pick {
    type State = Option<(i64, Datum)>;

    fn stored(&self) -> Vec<(&'static str, Kind)> {
        vec![("", self.kind), ("$time", Kind::Time)]
    }

    fn add(&self, state: &mut Self::State, value: Value<'_>, time: i64) {
        self.offer(state, time, bytes_of(value, &mut [0; 8]));
    }

    fn merge(&self, state: &mut Self::State, more: &Self::State) {
        more.iter().for_each(|(time, bytes)| self.offer(state, *time, bytes));
    }

    fn result<'a>(&self, state: &'a Self::State) -> Result<Value<'a>, String> {
        Ok(self.value(state))
    }

    fn save<'a>(&self, state: &'a Self::State) -> impl IntoIterator<Item = Value<'a>> {
        [self.value(state), state.as_ref().map_or(Value::Null, |(time, _)| Value::Time(*time))]
    }

    fn load(&self, values: &[Value<'_>]) -> Option<Self::State> {
        let [value, Value::Time(time)] = *values else { return None };
        Some(Some((time, Datum::from_slice(bytes_of(value, &mut [0; 8])))))
    }
}
