//! `gale run --watch`: submits the spec to its own run whenever that, or a component's source, is saved.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use gale_cluster::{Applied, Catalog, Checked, Client, Edit, Terms};
use gale_spec::{Source, Spec, Uses};
use tokio::runtime::Handle;

use crate::arguments::{USUAL_PROBATION, parse_probation};
use crate::change;
use crate::exit::Exit;
use crate::terminal::Terminal;

const PERIOD: Duration = Duration::from_millis(150);

pub struct Editor {
    /// As it was last read.
    source: Source,
    name: String,
    client: Client,
    terminal: Arc<Terminal>,
    as_json: bool,
    /// The spec, and the components that it last had while it was sound.
    watched: Vec<PathBuf>,
    /// Of what was last applied, so that saving a comment undoes no live change.
    fingerprint: String,
}

impl Editor {
    pub fn new(source: Source, checked: &Checked, state: &Path, terminal: Arc<Terminal>, as_json: bool) -> Self {
        let client = Client::local(Some(state.to_owned()));
        let mut editor = Self {
            source,
            name: checked.plan.name.clone(),
            fingerprint: checked.fingerprint(),
            client,
            terminal,
            as_json,
            watched: Vec::new(),
        };
        editor.list_watched();
        editor
    }

    /// On a thread of its own, since it builds.
    pub fn start(mut self) -> anyhow::Result<()> {
        let (runtime, mut catalog) = (Handle::current(), Catalog::new(Handle::current())?);
        let stamps = |watched: &[PathBuf]| watched.iter().map(|path| gale_wasm::stamps(path)).collect::<Vec<_>>();
        let watch = move || {
            // Something may have been saved since the run was checked.
            let (mut applied, mut last) = (None, None);
            loop {
                std::thread::sleep(PERIOD);
                let now = Some(stamps(&self.watched));
                // An editor may save in several steps.
                if std::mem::replace(&mut last, now.clone()) == now
                    && std::mem::replace(&mut applied, now.clone()) != now
                {
                    match self.apply(&runtime, &mut catalog) {
                        Ok(()) => {}
                        Err(exit) if self.as_json => self.terminal.note(&exit.text(true)),
                        Err(exit) if exit.text(false).contains("--drop-state") => {
                            self.terminal.note(&format!(
                                "{}\n{}: the old version goes on; that option is for `gale submit`",
                                exit.text(false),
                                self.name
                            ));
                        }
                        Err(exit) => {
                            self.terminal.note(&format!("{}\n{}: the old version goes on", exit.text(false), self.name))
                        }
                    }
                }
            }
        };
        std::thread::Builder::new()
            .name("gale-watch".to_owned())
            .spawn(watch)
            .map(drop)
            .context("cannot start a thread")
    }

    fn list_watched(&mut self) {
        let Ok(spec) = Spec::of(&self.source, &|_| false) else { return };
        let Ok(requests) = spec.requests() else { return };
        let paths = requests
            .iter()
            .filter_map(|request| if let Uses::Path(path) = request.uses { Some(path.resolved()) } else { None });
        self.watched = paths.chain([self.source.path.clone()]).collect();
    }

    fn apply(&mut self, runtime: &Handle, catalog: &mut Catalog) -> Result<(), Exit> {
        self.source = Source::read(&self.source.path, &self.source.set)?;
        self.list_watched();
        let checked = change::check(&self.source, None, catalog, false)?;
        let fingerprint = checked.fingerprint();
        if checked.plan.name != self.name {
            return Err(Exit::Usage("a topology's `name` cannot change while it runs".to_owned()));
        } else if fingerprint == self.fingerprint {
            return Ok(());
        }
        let edit = Edit::Spec(self.source.clone(), Box::new(checked));
        let terms = Terms { probation: parse_probation(USUAL_PROBATION).unwrap_or_default(), ..Terms::default() };
        let note = |text: &str| {
            if !self.as_json {
                self.terminal.note(&format!("{}: {text}", self.name));
            }
        };
        let show = |difference: &[String]| difference.iter().for_each(|line| note(line));
        let Applied { entry, .. } = runtime.block_on(self.client.change(&self.name, &edit, &terms, show, note))?;
        if let Some(entry) = entry {
            let caveat = if entry.tried_on == Some(0) { format!("; {}", change::UNTRIED) } else { String::new() };
            note(&format!("version {} runs{caveat}", entry.version));
        }
        self.fingerprint = fingerprint;
        Ok(())
    }
}
