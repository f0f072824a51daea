use serde_json::{Value, json};

use crate::model::selector::Selector;

#[test]
fn every_operator_selects_and_survives_printing() {
    let labels = json!({"app": "web", "example.org/rank": "3", "empty": ""});
    for (text, expected) in [
        ("app=web", true),
        (" app == web , empty= ", true),
        ("app=web,tier=front", false),
        ("app!=web", false),
        ("tier!=front", true),
        ("app in (db, web),empty in ()", true),
        ("app in(db)", false),
        ("app notin (db,web)", false),
        ("tier notin (a,b)", true),
        ("app,!tier", true),
        ("!app", false),
        ("example.org/rank>2,example.org/rank<4", true),
        ("example.org/rank>3", false),
        ("app<1", false),
    ] {
        let selector: Selector = text.parse().unwrap();
        assert_eq!(selector.matches(&labels), expected, "{text}");
        assert_eq!(selector.to_string().parse(), Ok(selector));
    }
}

#[test]
fn malformed_selectors_are_refused() {
    let long = "a".repeat(64);
    for text in ["", " ", "a,", "=b", "a=b=c", "a b", "a in b", "a in (b", "!a=b", "a>b", "a=b c", "A.b/c", &long] {
        assert!(text.parse::<Selector>().is_err(), "{text}");
    }
}

#[test]
fn selectors_are_read_from_objects() {
    let selector = Selector::from_label_selector(&json!({
        "matchLabels": {"app": "web"},
        "matchExpressions": [
            {"key": "tier", "operator": "NotIn", "values": ["a", "b"]},
            {"key": "old", "operator": "DoesNotExist"},
        ],
    }));
    assert_eq!(selector.to_string(), "app=web,tier notin (a,b),!old");
    assert!(Selector::from_label_selector(&Value::Null).matches(&Value::Null));
    assert!(!Selector::from_labels(&json!({"app": "web"})).matches(&Value::Null));
}
