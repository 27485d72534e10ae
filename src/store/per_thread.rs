//! One lazily made value for each thread.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Threads beyond this many share values, which costs only speed.
const SLOTS: usize = 64;

static THREADS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static SLOT: usize = THREADS.fetch_add(1, Relaxed) % SLOTS;
}

pub struct ThreadLocal<T>(Box<[OnceLock<T>; SLOTS]>);

impl<T> ThreadLocal<T> {
    pub fn new() -> Self {
        Self(Box::new([const { OnceLock::new() }; SLOTS]))
    }

    pub fn get_or(&self, make: impl FnOnce() -> T) -> &T {
        self.0[SLOT.with(|slot| *slot)].get_or_init(make)
    }
}
