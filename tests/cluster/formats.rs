//! What a cluster has stored in each format goes on opening.

use zookeeper_client::{Acls, Client, CreateMode};

use crate::harness::{ints, root};
use crate::rig::Rig;
use crate::servers::Server;

/// The fixture's spec, with room for one more word.
const SPEC: &str = "
workers: 2
spouts: {words: {use: guests/words, rate: 0.0001, with: {keys: 100}}}
bolts: {count: {use: guests/recount, parallelism: 2, inputs: {words: {fields: [word]}}}}";

/// Every word that the spout has sent is counted once, in the fixture or since.
fn assert_goes_on(rig: &Rig, at_least: i64) {
    rig.gale(&["kill", "test"]).expect(0, &[]);
    let state = |component| rig.gale(&["state", "test", component, "--json"]).tuples();
    let (sent, counts) = (ints(&state("words"), "count")[0], ints(&state("count"), "count"));
    assert!(sent >= at_least && counts.len() == 100 && counts.iter().sum::<i64>() == sent, "{sent}");
}

/// The fixture is a cluster that was stopped while it ran, less its components.
#[test]
fn records_of_format_1_open() {
    let (rig, fixture) = (Rig::bare(), root().join("tests/fixtures/cluster-1"));
    let store = format!("store/{}", rig.id());
    std::fs::create_dir(rig.project.path("store")).unwrap();
    assert!(rig.project.program("cp").arg("-r").arg(fixture.join("store")).arg(&store).status().unwrap().success());
    let znodes: Vec<(String, String)> =
        serde_json::from_slice(&std::fs::read(fixture.join("znodes.json")).unwrap()).unwrap();
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let password = format!("gale:{}", rig.setting("zookeeper-password"));
        let client = Client::connector()
            .with_auth("digest", password.as_bytes())
            .connect(Server::shared_zookeeper())
            .await
            .unwrap();
        for (path, data) in znodes {
            let options = CreateMode::Persistent.with_acls(Acls::creator_all());
            client.create(&format!("/gale-{}{path}", rig.id()), data.as_bytes(), &options).await.unwrap();
        }
    });
    let status = rig.status();
    assert!(status["version"] == 2 && status["components"]["count"]["executors"] == 2, "{status}");
    assert_eq!(rig.gale(&["history", "test", "--json"]).tuples()[0][1]["command"], "swap");

    let rig = rig.started(&["a", "b"]);
    assert!(rig.submit(SPEC).stdout.contains("~ words.rate: 1000 -> 0.0001\n"));
    assert_goes_on(&rig, 1000);
}

#[test]
fn a_save_of_format_1_opens() {
    let (rig, save) = (Rig::new(&["a"]), root().join("tests/fixtures/cluster-1/save"));
    rig.project.spec(SPEC);
    rig.gale(&["submit", "spec.yaml", "--from", save.to_str().unwrap()]).expect(0, &[]);
    assert_goes_on(&rig, 1000);
}
