//! The parsers that we wrote, on damaged input: none may panic or hang, and what each accepts must be sound.
//! `LIFECYCLE_TEST_ROUNDS` multiplies the cases.

mod mutate;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use lifecycle::cluster::connection::flags::ConnectionFlags;
use lifecycle::cluster::connection::{Connection, Url};
use lifecycle::inventory::set::Record;
use lifecycle::model::condition::Condition;
use lifecycle::model::duration::{format_duration, parse_duration};
use lifecycle::model::error::{Exit, Fatal};
use lifecycle::model::object::ObjectId;
use lifecycle::model::selector::Selector;
use lifecycle::model::yaml;
use lifecycle::source::manifest::{self, Accept, Source, StageContent};
use serde_json::{Value, json};

const YAML: &str =
    r#"{ } [ ] , : - ? &a *a <<: ! !!binary !!float !!timestamp | >+2 # % --- ... ~ ._1 0x 0b- 1e999 \' \u \U00110000"#;

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn assert_names_a_line(error: &Fatal, file: &str) {
    let line = error.message.strip_prefix(file).and_then(|rest| rest.split(':').nth(1)?.parse::<usize>().ok());
    assert!(error.exit == Exit::BadInput && line.is_some_and(|line| line > 0), "{}", error.message);
}

#[test]
fn manifests_are_refused_with_a_line_or_survive_being_written_as_json() {
    let groups = ["valid", "refused"].map(|group| fs::read_dir(in_repository("tests/fixtures/yaml").join(group)));
    let mut samples =
        Vec::from_iter(groups.into_iter().flatten().flatten().map(|it| fs::read(it.unwrap().path()).unwrap()));
    samples.sort();
    mutate::texts(&samples, YAML, |bytes| match manifest::parse(bytes, "in") {
        Err(error) => assert_names_a_line(&error, "in"),
        Ok(documents) => {
            for document in documents {
                assert!(document.origin.at(&["spec", "a"]).to_string().starts_with("in:"));
                let again = manifest::parse(document.body.to_string().as_bytes(), "again").unwrap().remove(0);
                assert_eq!(again.body, document.body);
            }
        }
    });
}

#[test]
fn conditions_are_refused_or_can_be_checked() {
    let inner = json!({"a": [{"type": "Ready", "n": 1, "a": [[1, 2], {"a": [true]}]}, null], "b.c": "x"});
    let object = json!({"a": [inner, inner], "status": (0..30).fold(inner.clone(), |value, _| json!([value]))});
    let samples = [
        r#"jsonpath={.a[0].a[?(@.type=="Ready")].n}=1"#,
        r"jsonpath={..b\.c}",
        "jsonpath='{.a[*]['a','b.c'][-1:2:1]}'=x",
        "jsonpath={.a[?(@.a[?(@.n>=1)])].*}",
        "jsonpath={.status[0,0][0,0][0,0]..*}",
        "condition=Ready=false",
    ];
    mutate::texts(
        &samples,
        "[ ] ( ) { } . .. ..* , : ? @ $ * = < != [0,0] [?(@ [::0] [-9223372036854775808]",
        |bytes| {
            let Ok(condition) = String::from_utf8_lossy(bytes).parse::<Condition>() else { return };
            assert_eq!(condition.to_string().parse().as_ref(), Ok(&condition));
            assert!(condition.check(&object).err().is_none_or(|seen| !seen.is_empty()));
        },
    );
}

#[test]
fn selectors_mean_the_same_when_printed_for_the_server() {
    let samples = ["a=b,c!=d", "example.org/a in (x, y),!b", "a notin (),b>1,c<9", "a==,b"];
    mutate::texts(&samples, ", ( ) ! = > < / . in notin +1", |bytes| {
        let Ok(selector) = String::from_utf8_lossy(bytes).parse::<Selector>() else { return };
        assert_eq!(selector.to_string().parse(), Ok(selector));
    });
}

#[test]
fn result_lines_are_refused_with_a_line_or_name_an_object_that_they_mention() {
    let samples = [
        "job.batch/x created\npod/y\npod \"z\" force deleted from shop namespace\n",
        "role.rbac.authorization.k8s.io/Team Readers ready in namespace shop (dry run)\n",
        "{\"apiVersion\":\"v1\",\"kind\":\"Pod\",\"metadata\":{\"name\":\"a\"},\"result\":\"gone\"}\npod/b kept\n",
        "No resources found in shop namespace.\nNAME READY\n",
    ];
    let file = tempfile::NamedTempFile::new().unwrap();
    let sources = [Source::Path { path: file.path().into(), recursive: false }];
    mutate::texts(&samples, "/ : { } . in from namespace deleted failed ---", |bytes| {
        fs::write(&file, bytes).unwrap();
        match futures::executor::block_on(manifest::load(&sources, Accept::ManifestsOrLines, &|_| {})) {
            Err(error) => assert_names_a_line(&error, &file.path().to_string_lossy()),
            Ok(loaded) => {
                let text = String::from_utf8_lossy(bytes);
                for line in loaded.lines.iter().filter(|_| !text.contains('{')) {
                    assert!(text.contains(&line.type_name) && text.contains(&line.name) && !line.name.is_empty());
                }
            }
        }
    });
}

#[test]
fn kubeconfigs_are_opened_or_refused_without_their_token() {
    let sample = "current-context: a
contexts: [{name: a, context: {cluster: a, user: a, namespace: shop}}, {name: b, context: {user: b}}]
clusters:
- name: a
  cluster: {server: 'https://a.test:6443/x', insecure-skip-tls-verify: yes, proxy-url: 'socks5://me@p.test'}
users:
- name: a
  user: {as: eve, as-groups: [ops], as-user-extra: {a: [b]}, token: 'hunter2'}
- name: b
  user: {exec: {command: login, args: [a], env: [{name: A, value: b}], apiVersion: client.authentication.k8s.io/v1}}
";
    let file = tempfile::NamedTempFile::new().unwrap();
    let flags = ConnectionFlags { kubeconfig: Some(file.path().display().to_string()), ..ConnectionFlags::default() };
    let open = |bytes: &[u8]| {
        fs::write(&file, bytes).unwrap();
        match Connection::open(&flags) {
            Ok(connection) => assert!(Url::parse_http(&connection.server).is_some()),
            // Damage can move the token into a name, which is no secret.
            Err(error) if String::from_utf8_lossy(bytes).contains("token: 'hunter2'}\n") => {
                assert!(!error.message.contains("hunter2") || error.message.contains("token:"), "{}", error.message);
            }
            Err(error) => assert_eq!(error.exit, Exit::BadInput),
        }
    };
    mutate::texts(&[sample], YAML, open);
    mutate::values(&yaml::first_document(sample).unwrap(), |value| open(value.to_string().as_bytes()));
}

#[test]
fn a_url_keeps_its_host_when_printed_or_extended() {
    let samples = ["https://me:pass@a.test:6443/x@b.test?c=@d#e", "http://[::1]:80/"];
    mutate::texts(&samples, "@ / // : ? # % %40 [ ] . ..", |bytes| {
        let Some(url) = Url::parse(&String::from_utf8_lossy(bytes)) else { return };
        for same in [Url::parse(&format!("{url}/api/a@b")), url.join("/a@b"), url.join("../a@b")].map(Option::unwrap) {
            assert_eq!((same.host(), same.port()), (url.host(), url.port()));
        }
    });
}

#[test]
fn durations_survive_being_printed() {
    mutate::texts(&["1h30m", "1.5s", "0", "+20µs"], ". h m s ms e9 + - inf", |bytes| {
        let Ok(duration) = parse_duration(&String::from_utf8_lossy(bytes)) else { return };
        assert!(parse_duration(&format_duration(duration)).unwrap().abs_diff(duration).as_millis() <= 1);
    });
}

#[test]
fn stages_are_refused_with_a_line_or_can_be_checked() {
    let sample = "stages:
- {name: one, keep: true, files: [a.yaml, 'https://files.test/b.yaml']}
- kustomize: github.com/a/b
- helm:
    release: db
    chart: oci://charts.test/db
    version: '1.2'
    values: [a.yaml]
    set: {'image.tag': 1, 'hosts[0].name': a, 'labels.a\\.b': [c]}
";
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("stages.yaml");
    fs::write(directory.path().join("a.yaml"), "").unwrap();
    let read = |bytes: &[u8]| {
        fs::write(&file, bytes).unwrap();
        match manifest::read_stages(&manifest::StagesRequest { path: file.clone(), ..Default::default() }) {
            Err(error) => assert_names_a_line(&error, &file.to_string_lossy()),
            Ok(read) => read.stages.iter().for_each(|stage| match &stage.content {
                StageContent::Chart(release) => assert!(release.check().err().is_none_or(|cause| !cause.is_empty())),
                StageContent::Sources(sources) => assert!(!sources.is_empty()),
            }),
        }
    };
    mutate::texts(&[sample], &format!("{YAML} . [0] [9]"), read);
    mutate::values(&yaml::first_document(sample).unwrap(), |value| read(value.to_string().as_bytes()));
}

#[test]
fn a_set_record_is_refused_or_survives_being_stored() {
    let id = ObjectId::new("", "ConfigMap", "shop", "set");
    let empty = Record::default().parent(&id, "id").unwrap();
    let read = |parent: &Value| {
        let Ok(record) = Record::read(parent, "id") else { return };
        assert_eq!(Record::read(&record.parent(&id, "id").unwrap(), "id"), Ok(record));
    };
    let with_packed = |packed: &[u8]| {
        let mut parent = empty.clone();
        parent["binaryData"]["members.json.gz"] = BASE64_STANDARD.encode(packed).into();
        parent
    };
    let pack = |text: &[u8]| {
        let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
        packer.write_all(text).and_then(|()| packer.finish()).unwrap()
    };
    let member =
        json!({"group": "apps", "kind": "Deployment", "namespace": "shop", "name": "web", "uid": "u", "keep": true});
    let stored = json!({"members": [member, member], "generated": [member], "createdNamespaces": ["shop"]});
    let whole = with_packed(&pack(stored.to_string().as_bytes()));
    assert_eq!(Record::read(&whole, "id").unwrap().members.len(), 1);
    mutate::values(&whole, read);
    mutate::values(&stored, |stored| read(&with_packed(&pack(stored.to_string().as_bytes()))));
    mutate::texts(&[pack(stored.to_string().as_bytes())], "{ }", |packed| read(&with_packed(packed)));
}

#[test]
fn a_path_that_reaches_a_value_in_many_ways_finds_it_once() {
    let object = json!({"a": (0..60).fold(json!(1), |value, _| json!([value]))});
    for path in ["[0,0]".repeat(60), "..*".repeat(60)] {
        assert_eq!(format!("jsonpath={{.a{path}}}=1").parse::<Condition>().unwrap().check(&object), Ok(()));
    }
}
