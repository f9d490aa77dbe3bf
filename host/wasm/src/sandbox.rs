//! One instance's store: what it may use, and what its crashes are called.

use std::sync::Arc;
use std::sync::atomic::AtomicU8;

use gale_engine::{Fault, Level, TaskContext};
use gale_spec::{Allow, Limits};
use wasmtime::component::{Instance, InstancePre, ResourceTable};
use wasmtime::{ResourceLimiter, Store, Trap, WasmBacktrace};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use crate::access::Access;
use crate::bindings::{host, types};
use crate::capture::Capture;
use crate::timer::Timer;

const MAX_HANDLES: usize = 10_000;
const SHOWN_FRAMES: usize = 8;
const MAX_CAUSE_BYTES: usize = 16 << 10;

/// What all of a component's instances may do.
#[derive(Clone)]
pub(crate) struct Rules {
    pub limits: Limits,
    pub allow: Arc<Allow>,
    /// The warnings about `allow` that have been logged.
    pub warned: Arc<AtomicU8>,
}

/// The host's data for an instance.
pub(crate) struct Guest {
    wasi: WasiCtx,
    http: WasiHttpCtx,
    pub access: Access,
    handles: ResourceTable,
    capture: Capture,
    limits: Limits,
    /// Over all of its memories and tables.
    used_bytes: usize,
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.handles }
    }
}

impl WasiHttpView for Guest {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { hooks: &mut self.access, table: &mut self.handles, ctx: &mut self.http }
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
    watch: Arc<Watch>,
}

impl Sandbox {
    /// A new instance, with clocks, random numbers, a log, and whatever else its rules allow.
    pub async fn open(
        component: &InstancePre<Guest>,
        rules: &Rules,
        task: Option<&TaskContext>,
    ) -> Result<(Self, Instance), Fault> {
        let (capture, access, timer, limits) =
            (Capture::new(task), Access::new(rules.allow.clone()), Timer::default(), rules.limits);
        let watch = Arc::new(Watch {
            capture: capture.clone(),
            access: access.clone(),
            timer: timer.clone(),
            rules: rules.clone(),
        });
        let mut wasi = WasiCtx::builder();
        access.grant(wasi.stdout(capture.clone()).stderr(capture.stderr())).map_err(Fault::Failed)?;
        let mut handles = ResourceTable::new();
        handles.set_max_capacity(MAX_HANDLES);
        let guest =
            Guest { wasi: wasi.build(), http: WasiHttpCtx::new(), access, handles, capture, limits, used_bytes: 0 };
        let mut store = Store::new(component.engine(), guest);
        store.limiter(|guest| guest);
        store.set_hostcall_fuel(limits.memory.0);
        store.epoch_deadline_callback(move |_| Ok(timer.end_slice()));
        let mut sandbox = Self { store, watch };
        let instance = sandbox.enter().finish(component.instantiate_async(&mut sandbox.store)).await?;
        Ok((sandbox, instance))
    }

    /// Comes before each call.
    pub fn enter(&mut self) -> Arc<Watch> {
        self.store.set_epoch_deadline(1);
        self.watch.access.start_call();
        self.watch.clone()
    }

    /// A guest's account of a failure, cut to what is worth carrying, with what it may have been denied.
    pub fn explain(&self, cause: String) -> String {
        self.watch.access.explain(bounded(cause))
    }

    /// A problem with a call as a whole, for which no tuple is to blame.
    pub fn fault(&self, problem: types::Problem) -> Fault {
        match problem {
            types::Problem::Failed(cause) => Fault::Failed(self.explain(cause)),
            types::Problem::Unavailable(cause) => Fault::Unavailable(self.explain(cause)),
        }
    }
}

/// What minds an instance's calls while they have its store.
pub(crate) struct Watch {
    capture: Capture,
    access: Access,
    timer: Timer,
    rules: Rules,
}

impl Watch {
    /// Waits for the call.
    pub async fn finish<T>(self: Arc<Self>, call: impl Future<Output = wasmtime::Result<T>>) -> Result<T, Fault> {
        let error = match self.timer.limit(self.rules.limits.call.0, call).await {
            Ok(value) => {
                self.access.new_warnings(&self.rules.warned).for_each(|warning| self.capture.warn(warning));
                self.capture.publish();
                return Ok(value);
            }
            Err(error) => error,
        };
        let trap = error.downcast_ref::<Trap>().copied();
        let mut cause = match (
            trap,
            trap.filter(|trap| *trap == Trap::UnreachableCodeReached).and_then(|_| self.capture.take_last_words()),
        ) {
            (Some(Trap::Interrupt), _) => {
                format!("the call took longer than its `limits.call` of {}", self.rules.limits.call)
            }
            (_, Some(words)) => words,
            _ => error.root_cause().to_string(),
        };
        cause = self.access.explain(cause);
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
        cause.extend(self.capture.take_last_lines().iter().map(|line| format!("\n  log: {line}")));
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

fn bounded(mut cause: String) -> String {
    cause.truncate(cause.floor_char_boundary(MAX_CAUSE_BYTES));
    cause
}
