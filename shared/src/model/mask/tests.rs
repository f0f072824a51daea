use serde_json::{Value, json};

use super::*;

const KEY: &str = "-----BEGIN EC PRIVATE KEY-----\nbm90IGEga2V5LCBqdXN0IHNvbWUgdGV4dCBmb3IgYSB0ZXN0\nZW5k\n-----END EC PRIVATE KEY-----";

fn secret(mut rest: Value) -> Value {
    rest["apiVersion"] = "v1".into();
    rest["kind"] = "Secret".into();
    rest["metadata"]["name"] = "login".into();
    rest
}

fn knowing(objects: &[Value]) -> KnownSecrets {
    let known = KnownSecrets::default();
    objects.iter().for_each(|object| known.learn(object));
    known
}

fn shown(field: &str, known: &KnownSecrets) -> Value {
    masked(&json!({"kind": "ConfigMap", "data": {"file": field}}), known)["data"]["file"].take()
}

#[test]
fn only_the_keys_that_change_can_be_told() {
    let (before, after) = masked_pair(
        &secret(json!({"data": {"a": "MQ==", "b": "Mg=="}})),
        &secret(json!({"data": {"a": "MQ==", "b": "Mw==", "c": ""}})),
        &knowing(&[]),
    );
    assert_eq!(before["data"], json!({"a": "***", "b": "*** (before)"}));
    assert_eq!(after["data"], json!({"a": "***", "b": "*** (after)", "c": "***"}));
    assert_eq!(masked_pair(&before, &after, &knowing(&[])), (before, after));
}

#[test]
fn a_value_is_masked_wherever_in_a_secret_it_has_slipped_to() {
    for slip in [
        json!({"stringdata": {"password": "hunter22"}}),
        json!({"password": "hunter22"}),
        json!({"spec": {"stringData": {"password": "hunter22"}}}),
        json!({"data": "password hunter22"}),
        json!({"data": [{"password": "hunter22"}]}),
        json!({"data": {"password:hunter22": null}}),
        json!({"type": "Opaque hunter22"}),
        json!({"metadata": {"data": {"password": "hunter22"}}}),
        json!({"metadata": {"labels": {"db-password": "hunter22"}}}),
        json!({"metadata": {"annotations": {"helm.sh/hook": {"password": "hunter22"}}}}),
        json!({"metadata": {"annotations": {"example.test/copy": "hunter22"}}}),
    ] {
        let embedded = json!({"kind": "Template", "objects": [secret(slip.clone())]});
        let quoted = json!({"kind": "ConfigMap", "data": {"a": secret(json!({"data": slip})).to_string()}});
        for object in [secret(slip), embedded, quoted] {
            let text = masked(&object, &knowing(&[])).to_string();
            assert!(!text.contains("hunter22"), "{text}");
        }
    }
}

#[test]
fn what_is_harmless_stays() {
    let metadata = json!({"labels": {"team": "shop"}, "annotations": {"helm.sh/resource-policy": "keep"}});
    let harmless = secret(json!({"type": "kubernetes.io/tls", "immutable": true, "metadata": metadata}));
    let reference = json!({"spec": {"target": {"apiVersion": "v1", "kind": "Secret", "name": "login", "key": "a"}}});
    let prose = json!({"description": "It starts with -----BEGIN PRIVATE KEY-----, as in kind: Secret."});
    for object in [harmless, reference, prose] {
        assert_eq!(masked(&object, &knowing(&[])), object);
    }
}

#[test]
fn a_charts_checksum_of_a_secret_is_masked() {
    let with = |all: Value| json!({"kind": "Deployment", "spec": {"template": {"metadata": {"annotations": all}}}});
    let shown = masked(&with(json!({"checksum/secret": "f00", "checksum/config": "ba4"})), &knowing(&[]));
    assert_eq!(shown, with(json!({"checksum/secret": "***", "checksum/config": "ba4"})));
}

#[test]
fn a_private_key_is_masked_plain_and_encoded() {
    assert_eq!(shown(&format!("key:\n{KEY}\nport: 1"), &knowing(&[])), "key:\n***\nport: 1");
    assert_eq!(shown(&format!("key-data: {}", spelling::encoded(KEY)), &knowing(&[])), "key-data: ***");
    for lead in ["", "\n", "{\"private_key\": \""] {
        let encoded = spelling::encoded(&format!("{lead}{KEY}"));
        let lines = Vec::from_iter(encoded.as_bytes().chunks(64).map(|line| str::from_utf8(line).unwrap()));
        assert_eq!(shown(&format!("key: |\n  {}\nport: 1", lines.join("\n  ")), &knowing(&[])), "key: |\n***\nport: 1");
    }
    assert_eq!(knowing(&[]).redact(KEY.split_once('\n').unwrap().1), "***");

    let mut tracker = KeyTracker::default();
    let log = format!("a\n{KEY}\nb\nno -----BEGIN PRIVATE KEY----- found\nso we stop");
    let lines = Vec::from_iter(log.lines().map(|line| tracker.masked(line.into())));
    assert_eq!([&lines[2], &lines[3], &lines[5], &lines[7]], ["***", "***", "b", "so we stop"]);
}

#[test]
fn a_known_value_is_masked_in_other_objects() {
    let file = "debug: true\ntoken = \"t0ken-77\"\n";
    let values = json!({"a": "p@ss word", "user": "postgres", "ssl": "require", "pin": "1234", "file": file});
    let known = knowing(&[secret(json!({"stringData": values})), json!({"metadata": {"name": "postgres-0"}})]);
    for (field, expected) in [
        ("url: db://me:p%40ss+word@host", "url: db://me:***@host"),
        (&spelling::encoded("p@ss word"), "***"),
        ("Bearer t0ken-77", "Bearer ***"),
        ("debug: true", "debug: true"),
        ("postgres:16 is required, port 1234", "postgres:16 is required, port 1234"),
    ] {
        assert_eq!(shown(field, &known), expected);
    }
    assert_eq!(known.redact("debug: true"), "***");
    assert_eq!(known.redact("Bearer \x1b[1mt0k\x1b[0men-77"), "Bearer ***");
}

#[test]
fn a_value_is_known_however_its_secret_holds_it() {
    for (held, copy) in [
        (json!({"data": {"a": "aHVudGVy\nMjIyMg==\n"}}), "hunter2222"),
        (json!({"stringData": {"a": "db?password=hunter2222&ssl=true"}}), "hunter2222"),
        (json!({"stringData": {"a": "me:hunter2222@tcp(db)/shop"}}), "hunter2222"),
        (json!({"stringData": {"a": "db://me:hunter%402222@db"}}), "hunter@2222"),
        (json!({"stringData": {"a": "it's hunter2222"}}), "it''s hunter2222"),
        (json!({"stringData": {"a": "first line\nhunter2222 too"}}), "a: |\n  first line\n  hunter2222 too"),
    ] {
        let text = shown(copy, &knowing(&[secret(held)])).to_string();
        assert!(!text.contains("2222"), "{text}");
    }
}

#[test]
fn a_change_of_a_masked_value_still_shows() {
    let known = knowing(&[secret(json!({"stringData": {"a": "first-1", "b": "second-2"}}))]);
    let args = |args: [&str; 2]| json!({"args": args});
    let (before, after) = masked_pair(&args(["-a=first-1", "second-2"]), &args(["-a=second-2", "second-2"]), &known);
    assert_eq!((before, after), (args(["-a=*** (before)", "***"]), args(["-a=*** (after)", "***"])));
}
