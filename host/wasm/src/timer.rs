//! `limits.call`: times a call by what the guest itself takes, computing or sleeping. The time
//! that it waits for a thread after giving way to other tasks does not count.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Poll;
use std::time::{Duration, Instant};

use wasmtime::{Trap, UpdateDeadline};

#[derive(Default)]
struct Flags {
    has_given_way: AtomicBool,
    is_late: AtomicBool,
}

/// Shared by a store and whoever waits for its calls.
#[derive(Clone, Default)]
pub(crate) struct Timer(Arc<Flags>);

impl Timer {
    /// For the end of each time slice of a guest that computes. A trap from within has a backtrace.
    pub fn end_slice(&self) -> UpdateDeadline {
        self.0.has_given_way.store(true, Relaxed);
        if self.0.is_late.load(Relaxed) { UpdateDeadline::Interrupt } else { UpdateDeadline::Yield(1) }
    }

    /// Waits for the call, which traps with [`Trap::Interrupt`] once it has taken `limit`.
    pub async fn limit<T>(
        &self,
        limit: Duration,
        call: impl Future<Output = wasmtime::Result<T>>,
    ) -> wasmtime::Result<T> {
        let (mut deadline, mut gave_way_at) = (Instant::now() + limit, None::<Instant>);
        let (mut call, mut alarm) = (pin!(call), pin!(tokio::time::sleep_until(deadline.into())));
        self.0.is_late.store(false, Relaxed);
        let timed = poll_fn(|context| {
            deadline += gave_way_at.take().map_or(Duration::ZERO, |then| then.elapsed());
            if let Poll::Ready(result) = call.as_mut().poll(context) {
                return Poll::Ready(result);
            }
            if self.0.has_given_way.swap(false, Relaxed) {
                self.0.is_late.store(*gave_way_at.insert(Instant::now()) >= deadline, Relaxed);
                return Poll::Pending;
            }
            // It is asleep in a call to the host, where no time slice ends.
            alarm.as_mut().reset(deadline.into());
            alarm.as_mut().poll(context).map(|()| Err(Trap::Interrupt.into()))
        });
        timed.await
    }
}
