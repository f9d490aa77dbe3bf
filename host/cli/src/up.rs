//! `gale cluster up`: ZooKeeper, a nimbus and supervisors on loopback, each a process of its own.

use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::Context;
use gale_cluster::{Client, ClusterFile, TETHERED};
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};

use crate::exit::Exit;
use crate::terminal;

const STARTING: Duration = Duration::from_secs(60);
const ENDING: Duration = Duration::from_secs(5);
const DEBIAN_JARS: [&str; 2] = ["/usr/share/java/zookeeper.jar", "/usr/share/java/slf4j-simple.jar"];
const USUAL_HOMES: [&str; 3] = ["/opt/zookeeper", "/opt/homebrew/opt/zookeeper", "/usr/local/opt/zookeeper"];
const HOW_TO_INSTALL: &str = "install it with `sudo apt-get install zookeeper` or `brew install zookeeper`, or unpack a \
    release (3.6 or later) from https://zookeeper.apache.org and set ZOOKEEPER_HOME to that folder";
/// Ends ZooKeeper when the input does, as it does for the others, even if `gale` is killed.
const TETHER: &str = r#"exec 3<&0; "$@" & server=$!; { read -r _ <&3; kill -9 $server; } & wait $server"#;

/// A process, its name and its log.
struct Member(Child, String, PathBuf);

pub async fn up(supervisors: u16, dir: &Path) -> Result<(), Exit> {
    let classes = find_zookeeper()?;
    let (dir, _lock) = prepare(dir).map_err(|error| Exit::Usage(format!("cannot use `{}`: {error}", dir.display())))?;
    let (path, file) = write_files(&dir)?;
    let listen = |kind| signal(kind).context("cannot listen for signals");
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    let ((gale_input, gale_tether), (zookeeper_input, zookeeper_tether)) = (pipe()?, pipe()?);

    let mut zookeeper = Command::new("sh");
    zookeeper.args([
        "-c",
        TETHER,
        "sh",
        "java",
        "-Xmx512m",
        "-XX:+UseSerialGC",
        "-XX:TieredStopAtLevel=1",
        "-cp",
        &classes,
    ]);
    zookeeper.args(["org.apache.zookeeper.server.ZooKeeperServerMain", "zoo.cfg"]);
    let mut members = vec![start(zookeeper, "zookeeper", &dir, &zookeeper_input)?];
    let gale = |arguments: &[&str]| {
        let mut command = Command::new(std::env::current_exe().context("cannot find this program")?);
        command.args(arguments).args(["--listen", "127.0.0.1", "--cluster"]).arg(&path).env(TETHERED, "1");
        anyhow::Ok(command)
    };
    members.push(start(gale(&["nimbus"])?, "nimbus", &dir, &gale_input)?);
    let names: Vec<String> = (0..supervisors).map(supervisor_name).collect();
    for name in &names {
        members.push(start(gale(&["supervisor", "--name", name, "--dir", name])?, name, &dir, &gale_input)?);
    }

    let result = tokio::select! {
        failure = watch(&mut members, &names, &path, file) => Err(failure),
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    };
    // ZooKeeper goes last, so that the others can take their leave of it.
    for (tether, first) in [(gale_tether, 1), (zookeeper_tether, 0)] {
        drop(tether);
        for Member(mut child, ..) in members.drain(first..) {
            if timeout(ENDING, child.wait()).await.is_err() {
                let _ = child.kill().await;
            }
        }
    }
    result
}

fn pipe() -> anyhow::Result<(io::PipeReader, io::PipeWriter)> {
    io::pipe().context("cannot make a pipe")
}

/// `a` to `z`, then `a2` and so on.
fn supervisor_name(index: u16) -> String {
    let letter = char::from(b'a' + (index % 26) as u8);
    if index < 26 { letter.to_string() } else { format!("{letter}{}", index / 26 + 1) }
}

/// Its class path.
fn find_zookeeper() -> Result<String, Exit> {
    let in_home = |home: &Path| {
        let is_server = |entry: fs::DirEntry| entry.file_name().to_string_lossy().starts_with("zookeeper-");
        let has_server = |folder: &PathBuf| fs::read_dir(folder).is_ok_and(|entries| entries.flatten().any(is_server));
        ["lib", "libexec", "libexec/lib"]
            .map(|folder| home.join(folder))
            .into_iter()
            .find(has_server)
            .map(|lib| format!("{}/*", lib.display()))
    };
    let found = match std::env::var_os("ZOOKEEPER_HOME").and_then(|home| std::path::absolute(home).ok()) {
        Some(home) => {
            in_home(&home).ok_or(format!("ZOOKEEPER_HOME is `{}`, which has no `lib/zookeeper-*.jar`", home.display()))
        }
        None if Path::new(DEBIAN_JARS[0]).exists() => Ok(DEBIAN_JARS.join(":")),
        None => {
            USUAL_HOMES.iter().find_map(|home| in_home(Path::new(home))).ok_or("ZooKeeper is not installed".to_owned())
        }
    };
    found.map_err(|cause| Exit::Failed(format!("{cause}; {HOW_TO_INSTALL}")))
}

/// The folder's full path, and a lock on it.
fn prepare(dir: &Path) -> anyhow::Result<(PathBuf, File)> {
    fs::DirBuilder::new().mode(0o700).recursive(true).create(dir)?;
    let lock = File::options().create(true).append(true).open(dir.join("lock"))?;
    lock.try_lock().ok().context("another `gale cluster up` is using it")?;
    Ok((dir.canonicalize()?, lock))
}

/// A cluster that has been up before keeps its credentials and its topologies, and its port if that is free.
fn write_files(dir: &Path) -> Result<(PathBuf, ClusterFile), Exit> {
    let (path, settings) = (dir.join("cluster.yaml"), dir.join("zoo.cfg"));
    let old = path.exists().then(|| ClusterFile::read(&path)).transpose()?;
    if old.is_some() && !settings.exists() {
        return Err(Exit::Usage(format!("`{}` is the file of another cluster; give another `--dir`", path.display())));
    }
    let free = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).and_then(|listener| listener.local_addr());
    let old_port = old.as_ref().and_then(|old| old.zookeeper.rsplit_once(':')?.1.parse().ok());
    let address = free(old_port.unwrap_or(0)).or_else(|_| free(0)).context("cannot find a free port")?;
    let text = format!(
        "dataDir=zookeeper\nclientPortAddress={}\nclientPort={}\ntickTime=500\nmaxClientCnxns=0\nadmin.enableServer=false\nautopurge.purgeInterval=1\n",
        address.ip(),
        address.port()
    );
    fs::write(&settings, text).with_context(|| format!("cannot write `{}`", settings.display()))?;
    let (zookeeper, store) = (address.to_string(), ClusterFile::folder_url(&dir.join("store")));
    let mut file = old.map_or_else(|| ClusterFile::new(&zookeeper, &store), Ok)?;
    (file.zookeeper, file.store) = (zookeeper, store);
    file.write(&path, true)?;
    Ok((path.clone(), ClusterFile::read(&path)?))
}

fn start(mut command: Command, name: &str, dir: &Path, input: &io::PipeReader) -> anyhow::Result<Member> {
    let path = dir.join(format!("{name}.log"));
    let mut spawn = || {
        let log = File::options().create(true).append(true).open(&path)?;
        // In a group of its own, so that Ctrl-C leaves the order of ending to this process.
        command.current_dir(dir).process_group(0).stdin(Stdio::from(input.try_clone()?));
        command.stdout(log.try_clone()?).stderr(log).spawn()
    };
    Ok(Member(spawn().with_context(|| format!("cannot start {name}"))?, name.to_owned(), path))
}

/// Says when the cluster is up. It returns only if that fails, or if ZooKeeper ends.
async fn watch(members: &mut [Member], supervisors: &[String], path: &Path, file: ClusterFile) -> Exit {
    let is_up = async {
        let client = Client::of_cluster(file)?;
        loop {
            if let Some(failure) = members.iter_mut().find_map(Member::failure) {
                return Err(Exit::Failed(failure));
            } else if client
                .ready_supervisors()
                .await
                .is_ok_and(|ready| supervisors.iter().all(|name| ready.contains(name)))
            {
                return Ok(());
            }
            sleep(Duration::from_millis(50)).await;
        }
    };
    match timeout(STARTING, is_up).await {
        Ok(Ok(())) => {}
        Ok(Err(failure)) => return failure,
        Err(_) => {
            return Exit::Failed(format!("the cluster has not come up; its logs are beside `{}`", path.display()));
        }
    }
    terminal::tell(&format!(
        "the cluster is up, with the supervisors {}; Ctrl-C stops it. To use it:",
        supervisors.join(", ")
    ));
    let quoted = path.display().to_string().replace('\'', r"'\''");
    let (_, mut alive) = (terminal::print(&format!("export GALE_CLUSTER='{quoted}'")), vec![true; members.len()]);
    loop {
        sleep(Duration::from_millis(500)).await;
        for (index, member) in members.iter_mut().enumerate() {
            match member.failure().filter(|_| std::mem::take(&mut alive[index])) {
                Some(failure) if index == 0 => return Exit::Failed(failure),
                Some(failure) => terminal::tell(&failure),
                None => {}
            }
        }
    }
}

impl Member {
    fn failure(&mut self) -> Option<String> {
        let Self(child, name, log) = self;
        let status = child.try_wait().ok()??;
        let text = fs::read_to_string(&log).unwrap_or_default();
        Some(format!(
            "`{name}` has ended, with {status}; `{}` ends: {}",
            log.display(),
            text.lines().last().unwrap_or("")
        ))
    }
}
