//! Worker processes: starting them, and finding those that an earlier supervisor started.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use std::{fmt, io};

use rustix::process::{Pid, Signal};
use tokio::process::{Child, Command};
use tokio::sync::watch;

use super::SupervisorOptions;
use crate::cluster::is_tethered;
use crate::config::ClusterFile;
use crate::log::log;
use crate::setback::Setback;

/// How often an adopted worker is looked for.
const POLL: Duration = Duration::from_millis(100);

/// One worker of one topology.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Job {
    pub topology: String,
    pub id: String,
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "worker {} of `{}`", self.id, self.topology)
    }
}

pub(super) enum Process {
    Child(Child),
    /// It is known by its command line too, since its id may pass to another.
    Adopted(u32, Vec<u8>),
}

impl Process {
    pub fn id(&self) -> u32 {
        match self {
            Self::Child(child) => child.id().unwrap_or(0),
            Self::Adopted(pid, _) => *pid,
        }
    }

    /// Returns what is known of how it ended, as the end of a sentence.
    pub async fn wait(&mut self) -> String {
        match self {
            Self::Child(child) => child.wait().await.map_or(String::new(), |status| format!(", with {status}")),
            Self::Adopted(pid, line) => {
                while command_line(*pid).as_ref() == Some(line) {
                    tokio::time::sleep(POLL).await;
                }
                String::new()
            }
        }
    }

    pub async fn kill(&mut self) -> String {
        match self {
            Self::Child(child) => _ = child.start_kill(),
            Self::Adopted(pid, line) => {
                let own = Pid::from_raw(pid.cast_signed()).filter(|_| command_line(*pid).as_ref() == Some(line));
                own.map(|pid| rustix::process::kill_process(pid, Signal::KILL));
            }
        }
        self.wait().await
    }
}

/// Only for a process of this user. One that has ended has an empty one.
fn command_line(pid: u32) -> Option<Vec<u8>> {
    let folder = PathBuf::from(format!("/proc/{pid}"));
    (folder.metadata().ok()?.uid() == rustix::process::geteuid().as_raw())
        .then(|| fs::read(folder.join("cmdline")).ok())?
}

#[derive(Clone)]
pub(super) struct Launcher {
    program: PathBuf,
    /// Tells this supervisor's workers from all others.
    owner: String,
    options: Vec<OsString>,
    logs: PathBuf,
    /// Once it is true, every worker is killed.
    pub ending: watch::Sender<bool>,
}

impl Launcher {
    pub fn new(
        file: &ClusterFile,
        SupervisorOptions { name, dir, listen, .. }: &SupervisorOptions,
    ) -> Result<Self, Setback> {
        let mut options = vec!["--cluster".into(), file.path.clone().into()];
        options.extend(listen.ip.iter().map(|ip| format!("--listen={ip}").into()));
        options.extend(listen.ports.iter().map(|ports| format!("--ports={}-{}", ports.start(), ports.end()).into()));
        let prepare = || {
            let logs = std::path::absolute(dir)?.join("logs");
            make_folder(&logs)?;
            let (program, owner) = (std::env::current_exe()?, format!("{name}@{}", file.id));
            io::Result::Ok(Self { program, owner, options, logs, ending: watch::Sender::default() })
        };
        prepare().map_err(|error| Setback::Failed(format!("cannot use the folder `{}`: {error}", dir.display())))
    }

    pub fn start(&self, job: &Job) -> io::Result<Process> {
        let mut command = Command::new(&self.program);
        command.args(["worker", &self.owner, &job.topology, &job.id]).args(&self.options).current_dir("/");
        // A signal for the supervisor's group is not for its workers.
        command.process_group(0).stdin(if is_tethered() { Stdio::inherit() } else { Stdio::null() });
        let path = self.logs.join(format!("{}.log", job.topology));
        match make_folder(&self.logs).and_then(|()| File::options().create(true).append(true).mode(0o600).open(&path)) {
            Ok(file) => _ = command.stdout(file.try_clone()?).stderr(file),
            Err(error) => log(&format!("cannot write to `{}`, so {job} logs here: {error}", path.display())),
        }
        command.spawn().map(Process::Child)
    }

    /// Without `/proc` it finds none. Then each is started again, and the old one makes way.
    pub fn find_running(&self) -> HashMap<Job, Process> {
        let recognise = |entry: fs::DirEntry| {
            let pid = entry.file_name().to_str()?.parse().ok()?;
            let line = command_line(pid)?;
            let words: Vec<&str> = line.split(|byte| *byte == 0).skip(1).take(4).flat_map(str::from_utf8).collect();
            let ["worker", owner, topology, id] = words[..] else { return None };
            let job = Job { topology: topology.to_owned(), id: id.to_owned() };
            (owner == self.owner).then_some((job, Process::Adopted(pid, line)))
        };
        fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(recognise).collect()
    }
}

/// The folder may have been wiped, or have become a file, at any time.
fn make_folder(path: &Path) -> io::Result<()> {
    if path.symlink_metadata().is_ok() && !path.is_dir() {
        fs::rename(path, path.with_extension("damaged"))?;
    }
    fs::DirBuilder::new().mode(0o700).recursive(true).create(path)
}
