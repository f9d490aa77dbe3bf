//! Emits a value of every kind as the tuple before had it, by way of keyed state.
#![forbid(unsafe_code)]

use gale::{Json, Keyed, Output, Time, Tuple};

#[derive(Tuple, Clone, Default)]
struct All {
    flag: Option<bool>,
    int: Option<i64>,
    float: Option<f64>,
    #[tuple(name = "the text")]
    text: Option<String>,
    bytes: Option<Vec<u8>>,
    time: Option<Time>,
    json: Option<Json<Vec<i64>>>,
}

#[gale::bolt]
fn delay(input: All, previous: &mut Keyed<All>, out: &mut Output<All>) {
    out.emit(std::mem::replace(previous, input));
}
