//! What earlier releases have stored opens whole. The fixtures are what those builds wrote.

use std::io::{Read, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use super::*;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/stored");

/// Puts a recording into the cluster and the state folder. The server gives new UIDs, so the references follow them.
fn revive(commit: &str) -> (Namespace, Value) {
    let recording: Value =
        serde_json::from_slice(&std::fs::read(format!("{FIXTURES}/{commit}.json")).unwrap()).unwrap();
    let ns = cluster().namespace_named(recording.text("namespace.name"));
    let mut uids = vec![(recording.text("namespace.uid").to_owned(), ns.create(namespace(ns.name())).uid().to_owned())];
    let renew =
        |text: String, uids: &[(String, String)]| uids.iter().fold(text, |text, (old, new)| text.replace(old, new));
    for object in recording.items("objects") {
        let renewed: Value = serde_json::from_str(&renew(object.to_string(), &uids)).unwrap();
        let created = ns.create(renewed.unset("metadata.uid").unset("metadata.resourceVersion"));
        // A creation makes its author an owner.
        ns.patch(&created, json!({"metadata": {"managedFields": object.at("metadata.managedFields")}}));
        uids.push((object.uid().into(), created.uid().into()));
    }
    let packed = STANDARD.decode(ns.get("configmap/app")["binaryData"]["members.json.gz"].as_str().unwrap()).unwrap();
    let mut members = String::new();
    GzDecoder::new(&packed[..]).read_to_string(&mut members).unwrap();
    let mut packer = GzEncoder::new(Vec::new(), Compression::default());
    packer.write_all(renew(members, &uids).as_bytes()).unwrap();
    let members = STANDARD.encode(packer.finish().unwrap());
    ns.patch("configmap/app", json!({"binaryData": {"members.json.gz": members}}));
    let notes = ns.state_home().join("kubectl-lifecycle/unfinished");
    std::fs::create_dir_all(&notes).unwrap();
    for (number, note) in recording.items("unfinished").iter().enumerate() {
        std::fs::write(notes.join(format!("{number}.json")), renew(note.to_string(), &uids)).unwrap();
    }
    (ns, recording)
}

/// Applies the recorded input, with the first `frozen` again, and then drops two of its objects.
fn go_on(ns: &Namespace, recording: &Value, flags: &str) {
    let backup = recording.items("backups").iter().find(|backup| backup.name() == "frozen").unwrap();
    ns.run("recreate", "", backup).assert_success().assert_result("configmap/frozen", "recreated");

    let run = prune(ns, &format!("{flags} --stages {FIXTURES}/input/stages.yaml"), ());

    for object in ["configmap/kept", "configmap/settings", "secret/login", "deployment.apps/web", "configmap/frozen"] {
        run.assert_success().assert_result(object, "unchanged");
    }
    assert_eq!(ns.get("deployment/web").at("metadata.generation"), 1, "the upgrade of the plugins has restarted Pods");
    assert_eq!(ns.get("configmap/app").text("data.format"), "2");
    ns.release("configmap/old");
    let run = prune(ns, &format!("{flags} -f {FIXTURES}/input/app.yaml -f {FIXTURES}/input/frozen.yaml"), ());
    run.assert_success().assert_result("configmap/old", "pruned").assert_result("configmap/kept", "kept");
}

#[test]
fn a_set_a_stages_file_and_a_backup_of_76079d9() {
    let (ns, recording) = revive("76079d9");
    go_on(&ns, &recording, "");
}

#[test]
fn a_history_digests_and_unfinished_replacements_of_a4a5d21() {
    let (ns, recording) = revive("a4a5d21");
    ns.run("recreate", "configmap/alone", ()).assert_success().assert_result("configmap/alone", "recreated");
    ns.release("configmap/alone");
    ns.run("recreate", set(&ns, "-l part=old"), ()).assert_success().assert_result("configmap/old", "recreated");

    // The second revision's input had only one of the members.
    let second = ns.run("ordered-history", set(&ns, "--revision 2 -o name"), ());
    assert_eq!(second.assert_success().stdout.lines().count(), 6);
    ns.patch("configmap/settings", json!({"data": {"key": null}}));
    let rollback = ns.run("ordered-rollback", set(&ns, "--to 2 --dry-run"), ());
    rollback
        .assert_success()
        .assert_result("configmap/settings", "restored")
        .assert_result("configmap/frozen", "unchanged");
    ns.apply_as("kubectl", settings("one"));

    go_on(&ns, &recording, "--restart-on-change");

    ns.run("ordered-rollback", set(&ns, "--to 2"), ()).assert_success().assert_result("configmap/old", "restored");
    assert_eq!(ns.get("configmap/frozen").text("data.key"), "two");
}
