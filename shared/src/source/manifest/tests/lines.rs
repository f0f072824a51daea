use crate::source::manifest::Reported::{Deleted, Failed, Ignored, Named, Present};
use crate::source::manifest::text::Reader;
use crate::source::manifest::{Accept, Loaded};

const RESULT: &str = r#"{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"web","namespace":"shop","uid":"u1"},"result":"created"}"#;

fn read(text: &str, accept: Accept) -> Result<Loaded, String> {
    let mut reader = Reader::new(accept);
    reader.add(text.as_bytes(), "<stdin>").map_err(|error| error.message)?;
    Ok(reader.loaded)
}

#[test]
fn every_text_form_is_understood() {
    for (text, type_name, namespace, reported) in [
        ("pod/x", "pod", None, Named),
        ("job.batch/x created", "job.batch", None, Present),
        ("job.batch/x serverside-applied\r\n", "job.batch", None, Present),
        ("deployment.apps/x image updated", "deployment.apps", None, Present),
        ("pod/x patched (no change)", "pod", None, Present),
        ("pod/x configured (server dry run)", "pod", None, Ignored),
        ("pod \"x\" deleted", "pod", None, Deleted),
        ("pod \"x\" force deleted from shop namespace", "pod", Some("shop"), Deleted),
        ("pod \"x\" deleted from shop namespace (dry run)", "pod", Some("shop"), Ignored),
        ("pod/x recreated in namespace shop", "pod", Some("shop"), Present),
        ("pod/x pruned in namespace shop", "pod", Some("shop"), Deleted),
        ("pod/x created in namespace shop (dry run)", "pod", Some("shop"), Ignored),
        ("namespace/x kept", "namespace", None, Ignored),
        ("pod/x skipped in namespace shop", "pod", Some("shop"), Failed),
        ("pod/x failed in namespace shop (dry run)", "pod", Some("shop"), Failed),
    ] {
        let line = read(text, Accept::ManifestsOrLines).unwrap().lines.remove(0);
        let found = (&*line.type_name, &*line.name, line.namespace.as_deref(), line.reported);
        assert_eq!(found, (type_name, "x", namespace, reported), "{text}");
    }
}

#[test]
fn a_name_may_hold_colons() {
    let loaded = read("clusterrole.rbac.authorization.k8s.io/system:a:b unchanged", Accept::ManifestsOrLines).unwrap();
    assert_eq!(loaded.lines[0].name, "system:a:b");
}

#[test]
fn an_rbac_name_may_hold_spaces() {
    let role = "role.rbac.authorization.k8s.io";
    for (rest, name, namespace, reported) in [
        ("/Team Readers", "Team Readers", None, Named),
        ("/Team Readers created in namespace shop", "Team Readers", Some("shop"), Present),
        ("/all in namespace a failed created", "all in namespace a failed", None, Present),
        ("/not ready skipped in namespace shop (dry run)", "not ready", Some("shop"), Failed),
        (" \"a from b\" deleted from shop namespace", "a from b", Some("shop"), Deleted),
    ] {
        let line = read(&format!("{role}{rest}"), Accept::ManifestsOrLines).unwrap().lines.remove(0);
        assert_eq!((&*line.name, line.namespace.as_deref(), line.reported), (name, namespace, reported), "{rest}");
    }
    for unknown in [format!("{role}/a labeled"), format!("{role}/a adopted in namespace b"), "pod/a not ready".into()] {
        assert!(read(&unknown, Accept::ManifestsOrLines).is_err(), "{unknown}");
    }
}

#[test]
fn json_results_are_lines_with_a_uid_and_may_be_mixed_with_text() {
    let future = RESULT.replace(r#""created""#, r#""adopted","novelty":1"#);
    let dry = RESULT.replace(r#""created""#, r#""created","dryRun":true"#);
    for text in [format!("{RESULT}\n{future}\n{dry}\n"), format!("{RESULT}\npod/x ready\n{dry}\n")] {
        let Loaded { documents, lines, .. } = read(&text, Accept::ManifestsOrLines).unwrap();
        assert!(documents.is_empty());
        assert_eq!(lines.iter().map(|line| line.reported).collect::<Vec<_>>(), [Present, Present, Ignored]);
        assert_eq!((&*lines[0].type_name, lines[0].uid.as_deref()), ("deployment.apps", Some("u1")));
        assert_eq!(lines[2].origin.to_string(), "<stdin>:3");
    }
}

#[test]
fn json_results_may_be_followed_by_bare_names() {
    assert_eq!(read(&format!("{RESULT}\npod/x\n"), Accept::ManifestsOrLines).unwrap().lines.len(), 2);
}

#[test]
fn an_object_with_a_field_called_result_is_still_a_manifest() {
    let text = RESULT.replace(r#""result""#, r#""spec":{},"result""#);
    assert_eq!(read(&text, Accept::Manifests).unwrap().documents.len(), 1);
}

#[test]
fn a_command_that_writes_refuses_lines() {
    let after_separator = format!("---\n{RESULT}");
    let in_list = format!(r#"{{"kind":"List","items":[{RESULT}]}}"#);
    for text in ["pod/x", "pod/x created", RESULT, &RESULT.replace(',', ",\n"), &after_separator, &in_list] {
        assert!(read(text, Accept::Manifests).unwrap_err().contains("takes only manifests"), "{text}");
    }
}

#[test]
fn no_resources_found_is_explicitly_empty() {
    for text in ["No resources found\n", "No resources found in shop namespace.\n"] {
        assert!(read(text, Accept::Manifests).unwrap().explicitly_empty);
    }
}

#[test]
fn a_table_is_refused_with_advice() {
    let error = read("NAME   READY   AGE\nweb    1/1     3d\n", Accept::ManifestsOrLines).unwrap_err();
    assert!(error.starts_with("<stdin>:1: this is a table") && error.contains("-o yaml"), "{error}");
}

#[test]
fn an_unknown_line_is_located_but_not_shown() {
    for (text, line) in [("pod/x created\n\npod/y hunter2\n", 3), ("Warning: hunter2\npod/x created\n", 1)] {
        let error = read(text, Accept::ManifestsOrLines).unwrap_err();
        assert!(error.starts_with(&format!("<stdin>:{line}: this is neither")), "{error}");
        assert!(!error.contains("hunter2"));
    }
}
