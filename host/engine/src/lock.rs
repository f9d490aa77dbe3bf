//! Takes a lock.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks it even if a thread has panicked while holding it.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
