//! Keeps a worker that was frozen from publishing when it wakes, since it may have been replaced.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::failure::RunError;
use crate::lock::locked;

/// The right to write outside. By default it never runs out.
#[derive(Clone, Default)]
pub struct Lease(Option<Arc<Term>>);

struct Term {
    length: Duration,
    renewed: Mutex<Instant>,
}

impl Lease {
    /// One that runs out for good unless it is renewed within each `length`.
    pub fn new(length: Duration) -> Self {
        Self(Some(Arc::new(Term { length, renewed: Mutex::new(Instant::now()) })))
    }

    /// Fails if it has run out.
    pub fn renew(&self) -> Result<(), RunError> {
        let Some(term) = &self.0 else { return Ok(()) };
        let (mut renewed, now) = (locked(&term.renewed), Instant::now());
        if now - *renewed > term.length {
            return Err(RunError::outside(format!("a worker stood still for {} s", (now - *renewed).as_secs())));
        }
        *renewed = now;
        Ok(())
    }
}
