//! Everything that a spec can `use`.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use anyhow::Context;
use gale_builtins::{BuiltIns, Memory};
use gale_engine::Code;
use gale_spec::{Description, Plan, Problems, Request, Spec, SpecError, SpecPath, Uses};
use gale_wasm::{Loader, Wasm};
use tokio::runtime::{Builder, Handle, Runtime};

use crate::definition::Shape;
use crate::setback::Setback;

/// Executors seldom leave a thread idle, and only then would Tokio look at its timers by itself.
const CALLS_BETWEEN_TIMER_CHECKS: u32 = 16;

/// The threads that executors run on: one for each core.
pub fn runtime() -> anyhow::Result<Runtime> {
    Builder::new_multi_thread()
        .enable_all()
        .event_interval(CALLS_BETWEEN_TIMER_CHECKS)
        .build()
        .context("cannot start threads")
}

/// A sound spec.
pub struct Checked {
    /// What would run.
    pub plan: Plan,
    /// The bytes of each component that is not a built-in, by its name.
    pub(crate) wasm: BTreeMap<String, Wasm>,
    pub(crate) shape: Shape,
}

impl Checked {
    /// Tells it from any other that would run differently.
    pub fn fingerprint(&self) -> String {
        let mut shape = self.shape.clone();
        shape.components.iter_mut().for_each(|component| component.span = None);
        gale_wasm::digest(&crate::records::encode(&shape))
    }
}

/// Compiles each component once. It blocks, so it is for use outside the runtime.
pub struct Catalog {
    pub(crate) loader: Loader,
    memory: Memory,
}

impl Catalog {
    /// One whose components run on `runtime`.
    pub fn new(runtime: Handle) -> anyhow::Result<Self> {
        Ok(Self { loader: Loader::new(runtime)?, memory: Memory::default() })
    }

    /// Checks a spec with the components at its paths, building those that are stale.
    pub fn check(&mut self, spec: &Spec) -> Result<Checked, SpecError> {
        let (mut read, mut wasm) = (HashMap::<PathBuf, Result<Wasm, String>>::new(), BTreeMap::new());
        let find = |loader: &mut Loader, name: &str, path: &SpecPath| {
            let read_once = || Wasm::read(&path.resolved()).map_err(|error| format!("{error:#}"));
            let found = read.entry(path.resolved()).or_insert_with(read_once).clone()?;
            loader.add(&found);
            Ok(wasm.entry(name.to_owned()).or_insert(found).digest().to_owned())
        };
        let (plan, _) = spec.check(&mut Resolver {
            built_ins: BuiltIns::new(self.memory.clone()),
            loader: &mut self.loader,
            find,
        })?;
        let shape = Shape::of(&plan, &spec.requests()?, &wasm);
        self.loader.keep_only(&shape.digests().collect::<Vec<_>>());
        Ok(Checked { plan, wasm, shape })
    }

    /// What `wasm` would be as this component of a spec, with the component's settings.
    pub(crate) fn describe(
        &mut self,
        spec: &Spec,
        component: &str,
        wasm: &Wasm,
        path: &Path,
    ) -> Result<Description, Setback> {
        let (requests, mut problems) = (spec.requests()?, Problems::default());
        let request =
            requests.iter().find(|request| request.name == component).expect("the shape has the spec's components");
        self.loader.add(wasm);
        match self.loader.resolve(wasm.digest(), &path.display(), request, &mut problems) {
            Some((description, _)) if problems.is_empty() => Ok(description),
            _ => Err(spec.error(problems).into()),
        }
    }

    /// Checks a spec with the components that `shape` names, which the loader has.
    pub(crate) fn check_defined(&mut self, spec: &Spec, shape: &Shape) -> Result<(Plan, Vec<Code>), SpecError> {
        let find = |_: &mut Loader, name: &str, _: &SpecPath| {
            shape.component(name).and_then(|outline| outline.digest.clone()).ok_or("it was not submitted".to_owned())
        };
        spec.check(&mut Resolver { built_ins: BuiltIns::new(self.memory.clone()), loader: &mut self.loader, find })
    }
}

struct Resolver<'a, Find> {
    built_ins: BuiltIns,
    loader: &'a mut Loader,
    /// Gives the digest of a component, which the loader then has.
    find: Find,
}

impl<Find: FnMut(&mut Loader, &str, &SpecPath) -> Result<String, String>> gale_spec::Catalog for Resolver<'_, Find> {
    type Code = Code;

    fn resolve(&mut self, request: &Request<'_>, problems: &mut Problems) -> Option<(Description, Code)> {
        match request.uses {
            Uses::BuiltIn(name) => self.built_ins.resolve(name, request, problems),
            Uses::Path(path) => {
                let found = (self.find)(self.loader, request.name, path);
                let digest = problems
                    .accept(request.uses_span, found.map_err(|cause| format!("cannot use `{path}`: {cause}")))?;
                self.loader.resolve(&digest, path, request, problems)
            }
        }
    }
}
