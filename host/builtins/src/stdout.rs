//! The bolt `stdout`.

use std::io::ErrorKind;
use std::sync::Arc;

use async_trait::async_trait;
use gale_engine::{Batch, Bolt, BoltFactory, Call, Code, Console, Fault, Step, TaskContext};
use gale_spec::{Description, Problems, Request};
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::sync::Mutex;

use crate::Claims;
use crate::write::{Encoder, Format, RowPrinter};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Settings {
    format: Option<Format>,
    columns: Option<IgnoredAny>,
    escape_formulas: Option<bool>,
}

pub(crate) fn resolve(request: &Request<'_>, _: &mut Claims, problems: &mut Problems) -> Option<(Description, Code)> {
    let settings: Settings = request.with.decode(problems)?;
    let format = settings.format.unwrap_or(Format::Table);
    let (encoder, description) = Encoder::read(request, format, settings.escape_formulas, problems)?;
    Some((description, Code::Bolt(Arc::new(Factory(Arc::new(Mutex::new(RowPrinter::of(encoder))))))))
}

/// The printer is shared by the tasks, so that there is one header and one width for each column.
struct Factory(Arc<Mutex<RowPrinter>>);

#[async_trait]
impl BoltFactory for Factory {
    async fn open(&self, task: &TaskContext, _: Option<&Batch>) -> Result<Box<dyn Bolt>, Fault> {
        Ok(Box::new(Stdout { printer: self.0.clone(), console: task.console.clone() }))
    }
}

struct Stdout {
    printer: Arc<Mutex<RowPrinter>>,
    console: Arc<dyn Console>,
}

#[async_trait]
impl Bolt for Stdout {
    async fn process(&mut self, call: Call<'_>) -> Result<Step, Fault> {
        let mut printer = self.printer.lock().await;
        let (lines, step) = printer.lines(&call);
        let console = self.console.clone();
        match crate::off_thread(move || console.print(&lines)).await {
            Ok(()) => Ok(step),
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(Fault::OutputClosed),
            Err(error) => Err(Fault::Failed(format!("cannot write to standard output: {error}"))),
        }
    }
}
