//! One instance's store: what it may use, and what its crashes are called.

use std::time::Instant;

use gale_engine::{Fault, Level, TaskContext};
use gale_spec::Limits;
use wasmtime::component::{Instance, InstancePre, ResourceTable};
use wasmtime::{ResourceLimiter, Store, Trap, UpdateDeadline, WasmBacktrace};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use crate::bindings::{host, types};
use crate::capture::Capture;

const MAX_HANDLES: usize = 10_000;
const SHOWN_FRAMES: usize = 8;
const MAX_CAUSE_BYTES: usize = 16 << 10;

/// The host's data for an instance.
pub(crate) struct Guest {
    wasi: WasiCtx,
    handles: ResourceTable,
    capture: Capture,
    limits: Limits,
    /// Over all of its memories and tables.
    used_bytes: usize,
    deadline: Instant,
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.handles }
    }
}

impl types::Host for Guest {}

impl host::Host for Guest {
    fn log(&mut self, level: host::Level, message: String) {
        let level = match level {
            host::Level::Debug => Level::Debug,
            host::Level::Info => Level::Info,
            host::Level::Warn => Level::Warn,
            host::Level::Error => Level::Error,
        };
        self.capture.add(level, (message + "\n").as_bytes());
    }
}

impl Guest {
    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.used_bytes = self.used_bytes.saturating_add(bytes);
        if self.used_bytes > self.limits.memory.0 {
            wasmtime::bail!("it needs more memory than its `limits.memory` of {}", self.limits.memory);
        }
        Ok(true)
    }
}

impl ResourceLimiter for Guest {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(desired - current)
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow((desired - current).saturating_mul(size_of::<usize>()))
    }
}

pub(crate) struct Sandbox {
    pub store: Store<Guest>,
}

impl Sandbox {
    /// A new instance, with clocks, random numbers and a log, and no files, variables or network.
    pub async fn open(
        component: &InstancePre<Guest>,
        limits: Limits,
        task: Option<&TaskContext>,
    ) -> Result<(Self, Instance), Fault> {
        let capture = Capture::new(task);
        let wasi = WasiCtx::builder()
            .stdout(capture.clone())
            .stderr(capture.stderr())
            .allow_tcp(false)
            .allow_udp(false)
            .build();
        let mut handles = ResourceTable::new();
        handles.set_max_capacity(MAX_HANDLES);
        let mut store = Store::new(
            component.engine(),
            Guest { wasi, handles, capture, limits, used_bytes: 0, deadline: Instant::now() },
        );
        store.limiter(|guest| guest);
        store.set_hostcall_fuel(limits.memory.0);
        store.epoch_deadline_callback(|store| {
            Ok(if Instant::now() < store.data().deadline {
                UpdateDeadline::Yield(1)
            } else {
                UpdateDeadline::Interrupt
            })
        });
        let mut sandbox = Self { store };
        let instance = sandbox.enter().finish(component.instantiate_async(&mut sandbox.store)).await?;
        Ok((sandbox, instance))
    }

    /// Starts the clock for a call.
    pub fn enter(&mut self) -> Entry {
        self.store.set_epoch_deadline(1);
        let guest = self.store.data_mut();
        guest.deadline = Instant::now() + guest.limits.call.0;
        Entry { capture: guest.capture.clone(), limits: guest.limits, deadline: guest.deadline }
    }
}

/// A call under way.
pub(crate) struct Entry {
    capture: Capture,
    limits: Limits,
    deadline: Instant,
}

impl Entry {
    /// Waits for the call. The epoch stops a guest that computes, and the timeout one that sleeps.
    pub async fn finish<T>(self, call: impl Future<Output = wasmtime::Result<T>>) -> Result<T, Fault> {
        let error = match tokio::time::timeout_at(self.deadline.into(), call).await {
            Ok(Ok(value)) => {
                self.capture.publish();
                return Ok(value);
            }
            Ok(Err(error)) => error,
            Err(_) => Trap::Interrupt.into(),
        };
        let trap = error.downcast_ref::<Trap>().copied();
        let mut cause = match (trap, self.capture.last_words()) {
            (Some(Trap::Interrupt), _) => {
                format!("the call took longer than its `limits.call` of {}", self.limits.call)
            }
            (Some(Trap::UnreachableCodeReached), Some(words)) => words,
            _ => error.root_cause().to_string(),
        };
        let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
        for name in frames
            .iter()
            .filter_map(|frame| frame.func_name())
            .map(demangled)
            .filter(|name| !is_runtime(name))
            .take(SHOWN_FRAMES)
        {
            cause += &format!("\n  at {name}");
        }
        Err(Fault::Crashed { cause: bounded(cause), timed_out: trap == Some(Trap::Interrupt) })
    }
}

fn demangled(name: &str) -> String {
    format!("{:#}", rustc_demangle::demangle(name))
}

/// Frames that every panic has, and that say nothing of this one.
fn is_runtime(function: &str) -> bool {
    ["abort", "__rust", "rust_", "std::panic", "std::sys", "std::process", "core::panicking"]
        .iter()
        .any(|prefix| function.starts_with(prefix))
}

/// A guest's account of a failure, cut to what is worth carrying.
pub(crate) fn bounded(mut cause: String) -> String {
    cause.truncate(cause.floor_char_boundary(MAX_CAUSE_BYTES));
    cause
}
