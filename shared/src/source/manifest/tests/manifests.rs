use std::fs;

use serde_json::{Map, Value};

use super::{in_repository, manifest};
use crate::model::error::Exit;
use crate::model::json::Json;
use crate::model::limits::{MAP_VALUES, MAX_BYTES, MAX_DEPTH, MAX_VALUES};
use crate::source::manifest::text::Reader;
use crate::source::manifest::{Accept, parse};

fn fixtures(group: &str) -> impl Iterator<Item = (String, Vec<u8>)> {
    let entries = fs::read_dir(in_repository("tests/fixtures/yaml").join(group)).unwrap().map(Result::unwrap);
    entries.map(|entry| (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap()))
}

fn refusal(text: &str) -> String {
    parse(text.as_bytes(), "in").unwrap_err().message
}

/// `specs.json` is recorded from `kubectl label --local -f FILE k=v -o json`.
#[test]
fn odd_files_mean_what_they_mean_to_kubectl() {
    let recorded = fs::read(in_repository("tests/fixtures/yaml/specs.json")).unwrap();
    let mut recorded: Map<String, Value> = serde_json::from_slice(&recorded).unwrap();
    for (file, bytes) in fixtures("valid") {
        let documents = parse(&bytes, &file).unwrap();
        let specs: Value = documents.iter().map(|it| (it.body.name(), it.body["spec"].clone())).collect();
        assert_eq!(Some(specs), recorded.remove(&file), "{file}");
    }
    assert_eq!(recorded, Map::new());
}

#[test]
fn a_refusal_names_file_line_and_cause_but_no_value() {
    let expected = fs::read_to_string(in_repository("tests/fixtures/yaml/refusals.txt")).unwrap();
    let refuse = |(file, bytes): (String, Vec<u8>)| {
        let error = parse(&bytes, &file).unwrap_err();
        assert_eq!(error.exit, Exit::BadInput);
        assert!(!error.message.contains("hunter2"), "{}", error.message);
        error.message
    };
    let mut messages: Vec<String> = fixtures("refused").map(refuse).collect();
    messages.sort();
    assert_eq!(messages, expected.lines().collect::<Vec<_>>());
}

#[test]
fn a_field_is_traced_to_its_line() {
    let text = "# first\n---\napiVersion: v1\nkind: Pod\nmetadata:\n  name: a\n  annotations:\n    a/b: c\nspec:\n  \
                containers:\n  - name: one\n  - name: two\n    imag: x\n";
    let origin = &parse(text.as_bytes(), "in").unwrap()[0].origin;
    assert_eq!(origin.to_string(), "in:3");
    for (path, line) in [
        (&["metadata", "annotations", "a/b"][..], "in:8"),
        (&["spec", "containers", "1", "name"], "in:12"),
        (&["spec", "containers", "name"], "in:11"),
        (&["spec", "containers", "imag"], "in:13"),
        (&["spec", "absent", "deeper"], "in:9"),
        (&["absent"], "in:3"),
    ] {
        assert_eq!(origin.at(path).to_string(), line, "{path:?}");
    }
}

#[test]
fn each_item_of_a_list_has_its_own_line() {
    let yaml = "apiVersion: v1\nkind: PodList\nitems:\n- metadata: {name: a}\n- spec: {}\n  metadata: {name: b}\n";
    let json = "\n{\"apiVersion\": \"v1\", \"kind\": \"PodList\",\n\"items\": [\n{\"metadata\": {\"name\": \"a\"}},\n\
                {\"spec\": {},\n\"metadata\": {\"name\": \"b\"}}]}";
    for text in [yaml, json] {
        let documents = parse(text.as_bytes(), "in").unwrap();
        assert_eq!(documents.iter().map(|it| it.origin.to_string()).collect::<Vec<_>>(), ["in:4", "in:5"]);
        assert_eq!(documents[1].origin.at(&["metadata", "name"]).to_string(), "in:6");
        assert_eq!(documents[1].body["kind"], "Pod");
    }
}

#[test]
fn a_float_keeps_its_last_digit_in_json_as_in_yaml() {
    let json = r#"{"apiVersion":"v1","kind":"A","metadata":{"name":"a"},"spec":-9.223372036854777e68}"#;
    for text in [json.to_owned(), format!("---\n{json}")] {
        assert_eq!(parse(text.as_bytes(), "in").unwrap()[0].body["spec"], -9.223372036854777e68);
    }
}

#[test]
fn a_list_inside_a_list_is_flattened() {
    let text = "kind: List\nitems:\n- {apiVersion: v1, kind: PodList, items: [metadata: {generateName: a-}]}";
    assert_eq!(parse(text.as_bytes(), "in").unwrap()[0].body.text("metadata.generateName"), "a-");
}

#[test]
fn an_empty_list_is_told_from_no_input() {
    for (text, explicit) in [("", false), ("# nothing\n---\n", false), ("{\"kind\": \"List\", \"items\": []}", true)] {
        let mut reader = Reader::new(Accept::Manifests);
        reader.add(text.as_bytes(), "in").unwrap();
        assert_eq!((reader.loaded.documents.len(), reader.loaded.explicitly_empty), (0, explicit), "{text}");
    }
}

#[test]
fn text_that_kubectl_would_drop_gets_a_warning() {
    let mut reader = Reader::new(Accept::Manifests);
    reader.add(format!("{}...\n{}", manifest("a"), manifest("b")).as_bytes(), "in").unwrap();
    assert_eq!(reader.loaded.documents.len(), 1);
    assert!(reader.warnings[0].starts_with("in:5: the document has ended"), "{:?}", reader.warnings);
}

#[test]
fn nesting_is_limited() {
    let nested = |depth: usize| "[".repeat(depth) + &"]".repeat(depth);
    let yaml = |depth| format!("{}spec: {}", manifest("a"), nested(depth));
    let json = |depth| format!(r#"{{"apiVersion":"v1","kind":"A","metadata":{{"name":"a"}},"a":{}}}"#, nested(depth));
    for text in [yaml(MAX_DEPTH - 1), json(MAX_DEPTH - 1)] {
        assert_eq!(parse(text.as_bytes(), "in").unwrap().len(), 1);
    }
    let by_aliases: String = (0..MAX_DEPTH).map(|level| format!("k{level}: &a{} [*a{level}]\n", level + 1)).collect();
    for text in [yaml(MAX_DEPTH), json(MAX_DEPTH), yaml(100_000), json(100_000), format!("a: &a0 1\n{by_aliases}")] {
        assert!(refusal(&text).ends_with("the nesting is deeper than the limit of 100 levels"));
    }
}

#[test]
fn alias_expansion_is_limited() {
    let level = |level: usize| format!("k{level}: &a{} [{}]\n", level + 1, format!("*a{level},").repeat(10));
    let text = format!("a: &a0 1\n{}", (0..30).map(level).collect::<String>());
    assert_eq!(refusal(&text), "in:8: aliases expand to more than the limit of 64 MiB");
}

#[test]
fn the_size_limit_counts_all_sources_together() {
    let mut reader = Reader::new(Accept::Manifests);
    reader.add(manifest("a").as_bytes(), "first").unwrap();
    let error = reader.add(&vec![0; MAX_BYTES], "second").unwrap_err();
    assert_eq!(error.message, "second: the input is larger than the limit of 128 MiB");
}

#[test]
fn values_are_limited_in_every_form_of_input() {
    let maps = r#"{"a":"{,:["},"#.repeat(100);
    let json = format!(r#"{{"apiVersion":"v1","kind":"A","metadata":{{"name":"a"}},"a":[{maps}1]}}"#);
    let aliases = format!("{}a: &a {{b: c}}\nd: [{}]", manifest("a"), "*a,".repeat(100));
    for text in [format!("---\n{json}"), json, aliases, "---\n~\n".repeat(110), "pod/a\n".repeat(120)] {
        let read_with = |left: usize| {
            let mut reader = Reader::new(Accept::ManifestsOrLines);
            reader.budget.spend_values(MAX_VALUES - left).unwrap();
            reader.add(text.as_bytes(), "in")
        };
        assert_eq!(read_with(130 * MAP_VALUES), Ok(()));
        assert!(read_with(110 * MAP_VALUES).unwrap_err().message.contains("limit of 4000000 keys and values"));
    }
}

#[test]
fn ten_thousand_objects_are_within_the_limits() {
    let text: String = (0..10_000).map(|index| format!("---\n{}", manifest(&index.to_string()))).collect();
    assert_eq!(parse(text.as_bytes(), "in").unwrap()[9_999].origin.to_string(), "in:39998");
}

#[test]
fn damaged_files_are_read_or_refused_with_a_line() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut files: Vec<_> = fixtures("valid").collect();
    files.sort();
    for (file, mut bytes) in files {
        for _ in 0..20 {
            let at = random.usize(..bytes.len());
            bytes[at] = random.choice(*b"\n\r\t \"'\\{}[],:-?&*!|>%#0.\xc3").unwrap();
            if let Err(error) = parse(&bytes, &file) {
                let line = error.message.split(':').nth(1).unwrap();
                assert!(line.parse::<usize>().is_ok_and(|line| line > 0), "{}", error.message);
            }
        }
    }
}
