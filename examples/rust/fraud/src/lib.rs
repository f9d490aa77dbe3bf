//! Emits the name of each rule that a card's burst of payments meets. Rules can change while it runs.

use std::collections::BTreeMap;

use gale::{Broadcast, Json, Output, Tuple};

#[derive(Tuple)]
struct Burst {
    payments: i64,
    total: Option<f64>,
    countries: i64,
}

/// A burst meets it by reaching all of its thresholds. One with none withdraws the rule of that name.
#[derive(Tuple)]
struct Rule {
    rule: String,
    payments: Option<i64>,
    total: Option<f64>,
    countries: Option<i64>,
}

#[derive(Tuple, Clone, Default)]
struct Rules {
    thresholds: Json<BTreeMap<String, [Option<f64>; 3]>>,
}

#[derive(Tuple)]
struct Alert<'a> {
    rule: &'a str,
}

struct Fraud;

#[gale::bolt]
impl Fraud {
    fn process(burst: Burst, rules: &Broadcast<Rules>, out: &mut Output<Alert>) {
        let measures = [burst.payments as f64, burst.total.unwrap_or_default(), burst.countries as f64];
        for (rule, thresholds) in rules.thresholds.iter() {
            if thresholds.iter().zip(measures).all(|(least, measure)| least.is_none_or(|least| measure >= least)) {
                out.emit(Alert { rule });
            }
        }
    }

    #[port]
    fn rules(new: Rule, rules: &mut Broadcast<Rules>) {
        match [new.payments.map(|count| count as f64), new.total, new.countries.map(|count| count as f64)] {
            [None, None, None] => rules.thresholds.remove(&new.rule),
            thresholds => rules.thresholds.insert(new.rule, thresholds),
        };
    }
}
