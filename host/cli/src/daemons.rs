//! `gale cluster init`, `gale nimbus` and `gale supervisor`.

use std::path::{Path, PathBuf};

use gale_cluster::{ClusterFile, Listen, SupervisorOptions};

use crate::exit::Exit;
use crate::{block_on, terminal};

pub fn init(zookeeper: &str, store: &str, out: &Path) -> Result<(), Exit> {
    ClusterFile::new(zookeeper, store)?.write(out, false)?;
    terminal::tell(&format!(
        "wrote `{}`; copy it to each host, keep it secret, and start `gale nimbus` and `gale supervisor` with it",
        out.display()
    ));
    Ok(())
}

pub fn nimbus(file: &ClusterFile, listen: &Listen) -> Result<(), Exit> {
    block_on(async { Ok(gale_cluster::run_nimbus(file, listen).await?) })
}

pub fn supervisor(
    file: &ClusterFile,
    dir: PathBuf,
    name: Option<String>,
    slots: u16,
    listen: Listen,
) -> Result<(), Exit> {
    let name = name.unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into_owned());
    gale_spec::check_host_name(&name)
        .map_err(|rule| Exit::Usage(format!("this host is `{name}`, but {rule}; give `--name`")))?;
    if let Some(ports) = listen.ports.as_ref().filter(|ports| ports.len() <= slots.into()) {
        return Err(Exit::Usage(format!(
            "`--ports` has {} ports, and needs one for the supervisor and one for each of its {slots} slots",
            ports.len()
        )));
    }
    let options = SupervisorOptions { name, dir, slots: slots.into(), listen };
    block_on(async { Ok(gale_cluster::run_supervisor(file, options).await?) })
}
