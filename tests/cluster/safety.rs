//! What a cluster does with callers that are not its own, or that send what it cannot read.

use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use zookeeper_client::{Client, Error};

use crate::feed::{self, Feed};
use crate::rig::{Rig, pids, workers};
use crate::servers::Server;

fn framed(message: &Value) -> Vec<u8> {
    let text = message.to_string();
    [&(text.len() as u32).to_le_bytes(), text.as_bytes()].concat()
}

/// Sends bytes to a process of `rig`, with the certificate of `member` or none. Returns the reply, or why there is none.
fn send(rig: &Rig, member: Option<&Rig>, address: SocketAddr, bytes: &[u8]) -> String {
    let pem = |rig: &Rig, key: &str| CertificateDer::from_pem_slice(rig.setting(key).as_bytes()).unwrap();
    let mut roots = rustls::RootCertStore::empty();
    roots.add(pem(rig, "authority")).unwrap();
    #[expect(deprecated, reason = "there is only one provider")]
    let builder = rustls::ClientConfig::builder().with_root_certificates(roots);
    let mut tls = match member {
        None => builder.with_no_client_auth(),
        Some(member) => {
            let key = PrivateKeyDer::from_pem_slice(member.setting("key").as_bytes()).unwrap();
            builder.with_client_auth_cert(vec![pem(member, "certificate")], key).unwrap()
        }
    };
    tls.alpn_protocols = vec![b"gale".to_vec()];
    let config = quinn::ClientConfig::new(Arc::new(quinn::crypto::rustls::QuicClientConfig::try_from(tls).unwrap()));
    let exchange = async {
        let endpoint = quinn::Endpoint::client("127.0.0.1:0".parse()?)?;
        let (mut writer, mut reader) = endpoint.connect_with(config, address, "gale")?.await?.open_bi().await?;
        writer.write_all(bytes).await?;
        writer.finish()?;
        anyhow::Ok(String::from_utf8(reader.read_to_end(1 << 20).await?[4..].to_vec())?)
    };
    tokio::runtime::Runtime::new().unwrap().block_on(exchange).unwrap_or_else(|error| format!("{error:#}"))
}

fn address_in(log: &str) -> SocketAddr {
    log.split_once("listens at ").unwrap().1.split([',', '\n']).next().unwrap().parse().unwrap()
}

#[test]
fn strangers_and_unsound_frames_are_refused_and_every_process_carries_on() {
    let (rig, other) = (Rig::new(&["a", "b"]), Rig::bare());
    let mut feed = Feed::start(&rig.project, 100);
    rig.submit(&feed::spec(2));
    let before = rig.until_on(&["a", "b"]);
    let worker = &workers(&before)[0];
    let log = rig.project.read(&format!("{}/logs/test.log", worker["supervisor"].as_str().unwrap()));
    let title = log.split_once(' ').unwrap().1.split_once(" has started").unwrap().0;
    let targets = [
        ("nimbus", address_in(&rig.log("nimbus"))),
        ("supervisor `a`", address_in(&rig.log("a"))),
        (title, worker["address"].as_str().unwrap().parse().unwrap()),
    ];
    for (to, address) in targets {
        let ping = framed(&json!({"protocol": 1, "to": to, "request": null}));
        let answer = |member, bytes: &[u8], wanted: &str| {
            let answer = send(&rig, member, address, bytes);
            assert!(answer.contains(wanted), "{to}: no `{wanted}` in: {answer}");
        };
        answer(None, &ping, "peer sent no certificates");
        answer(Some(&other), &ping, "invalid peer certificate");
        answer(Some(&rig), &u32::MAX.to_le_bytes(), "past the limit of 64 MiB");
        answer(Some(&rig), &ping[..ping.len() - 1], "closed");
        answer(Some(&rig), b"\x03\0\0\0\xff{]", "malformed");
        answer(Some(&rig), &framed(&json!({"protocol": 1, "to": to, "request": {"Join": []}})), "malformed");
        answer(Some(&rig), &framed(&json!({"protocol": 2, "to": to, "request": 1})), "speaks protocol 1, not 2");
        answer(
            Some(&rig),
            &framed(&json!({"protocol": 1, "to": "another", "request": null})),
            "no longer at its address",
        );
        answer(Some(&rig), &ping, r#"{"Ok":null}"#);
    }

    // Files that have this cluster's addresses, and some of another's credentials.
    let mixed = |keys: &[&str]| {
        let mut file: Value = yaml_serde::from_str(&rig.project.read("cluster.yaml")).unwrap();
        keys.iter().for_each(|key| file[key] = other.setting(key).into());
        std::fs::write(other.project.path("mixed.yaml"), file.to_string()).unwrap();
        std::fs::set_permissions(other.project.path("mixed.yaml"), PermissionsExt::from_mode(0o600)).unwrap();
    };
    mixed(&["zookeeper-password"]);
    for command in [&["kill", "test"][..], &["list"], &["supervisor", "--dir", "x"], &["worker", "x", "test", "x"]] {
        other.gale(&[command, &["--cluster", "mixed.yaml"]].concat()).expect(1, &["ZooKeeper refuses the credentials"]);
    }
    for keys in [&["certificate", "key"][..], &["authority", "certificate", "key"]] {
        mixed(keys);
        other.gale(&["kill", "test", "--cluster", "mixed.yaml"]).expect(1, &["certificate"]);
    }
    feed.flows();
    assert_eq!(pids(&rig.status()), pids(&before));
    feed.verify(&rig);
}

#[test]
fn the_cluster_file_is_for_its_owner_alone() {
    let rig = Rig::bare();
    let path = rig.project.path("cluster.yaml");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o644)).unwrap();
    rig.gale(&["list"]).expect(2, &["chmod 600"]);
}

/// Every znode of a cluster, with how often it has been written.
fn znodes(rig: &Rig, check: impl AsyncFn(&Client, &str)) -> Vec<(String, i32)> {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let password = format!("gale:{}", rig.setting("zookeeper-password"));
        let own = Client::connector()
            .with_auth("digest", password.as_bytes())
            .connect(Server::shared_zookeeper())
            .await
            .unwrap();
        let stranger = Client::connect(Server::shared_zookeeper()).await.unwrap();
        let (mut waiting, mut found) = (vec![format!("/gale-{}", rig.id())], Vec::new());
        while let Some(path) = waiting.pop() {
            let (children, stat) = own.get_children(&path).await.unwrap();
            waiting.extend(children.iter().map(|child| format!("{path}/{child}")));
            check(&stranger, &path).await;
            found.push((path, stat.version + stat.cversion));
        }
        found
    })
}

#[test]
fn every_znode_has_an_acl_and_writes_grow_with_neither_tuples_nor_tasks() {
    let rig = Rig::new(&["a", "b"]);
    let mut sizes = Vec::new();
    for (tasks, rate) in [(2, 100), (500, 1_000_000)] {
        rig.submit(&format!(
            "
workers: 2
epoch: 200ms
spouts: {{numbers: {{use: guests/numbers, rate: {rate}, with: {{to: 1000000000000}}}}}}
bolts: {{probe: {{use: guests/probe, parallelism: 2, tasks: {tasks}, inputs: {{numbers: shuffle}}}}}}"
        ));
        rig.until_on(&["a", "b"]);
        let epoch = || rig.status()["epoch"].as_i64().unwrap();
        let is_refused = async |stranger: &Client, path: &str| {
            assert_eq!(stranger.get_data(path).await.unwrap_err(), Error::NoAuth, "{path}");
            assert_eq!(stranger.set_data(path, b"", None).await.unwrap_err(), Error::NoAuth, "{path}");
        };
        let (first, before) = (epoch(), znodes(&rig, is_refused));
        std::thread::sleep(Duration::from_secs(1));
        let (after, last) = (znodes(&rig, async |_, _| {}), epoch());
        let writes = |nodes: &[(String, i32)]| nodes.iter().map(|(_, writes)| i64::from(*writes)).sum::<i64>();
        assert!(writes(&after) - writes(&before) <= last - first && last > first, "one write for each commit");
        sizes.push(after.len());
        rig.gale(&["kill", "test", "--purge"]).expect(0, &[]);
    }
    assert!(sizes[0] == sizes[1] && sizes[0] > 10, "{sizes:?}");
}
