//! Takes a millisecond over any tuple.

#[derive(gale::Tuple)]
struct Any;

#[gale::bolt]
fn dawdle(_: Any) {
    std::thread::sleep(std::time::Duration::from_millis(1));
}
