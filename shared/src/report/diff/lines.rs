//! Two states of an object as YAML, line beside line. Fields are paired by name before any text is compared, so the
//! work grows with the size of the object, and not with its square.

use std::collections::HashSet;
use std::ops::Range;
use std::rc::Rc;
use std::time::{Duration, Instant};

use serde_json::Value;
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

const CONTEXT: usize = 3;
/// After this, a stretch of lines that have little in common is no longer searched for the shortest diff.
const LONGEST_SEARCH: Duration = Duration::from_secs(1);

#[derive(Clone)]
struct Line {
    /// A space, `-` or `+`.
    sign: char,
    text: String,
    /// The map or list that it is in.
    place: Rc<str>,
}

type Sides<'a> = [Option<&'a Value>; 2];

/// The hunks of a unified diff. Each header names the field in which the hunk's first change is.
pub(super) fn hunks(before: &Value, after: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    children([before, after].map(|it| Some(it).filter(|side| side.is_object())), 0, &Rc::from(""), &mut lines);
    let lines = refined(&lines);
    let mut ranges: Vec<Range<usize>> = Vec::new();
    for at in (0..lines.len()).filter(|&at| lines[at].sign != ' ') {
        let range = at.saturating_sub(CONTEXT)..lines.len().min(at + CONTEXT + 1);
        match ranges.last_mut() {
            Some(last) if last.end >= range.start => last.end = range.end,
            _ => ranges.push(range),
        }
    }
    let count = |lines: &[Line]| ['+', '-'].map(|other| lines.iter().filter(|line| line.sign != other).count());
    let (mut text, mut passed, mut from) = (Vec::new(), [0, 0], 0);
    for range in ranges {
        let (skipped, hunk) = (count(&lines[from..range.start]), &lines[range.clone()]);
        (passed, from) = ([passed[0] + skipped[0], passed[1] + skipped[1]], range.start);
        let lengths = count(hunk);
        let [old, new] = [0, 1].map(|side| format!("{},{}", passed[side] + lengths[side].min(1), lengths[side]));
        let place = hunk.iter().find(|line| line.sign != ' ').map_or("", |line| &line.place);
        text.push(format!("@@ -{old} +{new} @@ {place}").trim_end().to_owned());
        text.extend(hunk.iter().map(|line| format!("{}{}", line.sign, line.text)));
    }
    text
}

fn compare(old: &[&str], new: &[&str]) -> Vec<(DiffTag, Range<usize>, Range<usize>)> {
    // The search is slowest where there is nothing to find.
    let known: HashSet<_> = old.iter().collect();
    if !new.iter().any(|it| known.contains(it)) {
        return vec![(DiffTag::Replace, 0..old.len(), 0..new.len())];
    }
    let steps = capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(Instant::now() + LONGEST_SEARCH));
    steps.iter().map(|step| step.as_tag_tuple()).collect()
}

/// Finds what the removed and the added lines of each stretch have in common: most of a file, or a renamed field's value.
fn refined(lines: &[Line]) -> Vec<Line> {
    let mut refined = Vec::new();
    for stretch in lines.chunk_by(|a, b| (a.sign == ' ') == (b.sign == ' ')) {
        let [old, new] = ['-', '+'].map(|sign| Vec::from_iter(stretch.iter().filter(|line| line.sign == sign)));
        if old.is_empty() || new.is_empty() {
            refined.extend_from_slice(stretch);
            continue;
        }
        let [old_texts, new_texts] =
            [&old, &new].map(|side| Vec::from_iter(side.iter().map(|line| line.text.as_str())));
        for (tag, removed, added) in compare(&old_texts, &new_texts) {
            if tag == DiffTag::Equal {
                refined.extend(new[added].iter().map(|line| Line { sign: ' ', ..Line::clone(line) }));
            } else {
                refined.extend(old[removed].iter().chain(&new[added]).map(|line| Line::clone(line)));
            }
        }
    }
    refined
}

fn is_map(value: &Value) -> bool {
    value.as_object().is_some_and(|map| !map.is_empty())
}

fn is_list(value: &Value) -> bool {
    value.as_array().is_some_and(|list| !list.is_empty())
}

fn scalar(value: &Value) -> String {
    match serde_yaml::to_string(value) {
        Ok(yaml) if !yaml.trim_end_matches('\n').contains('\n') => yaml.trim_end_matches('\n').to_owned(),
        _ => value.to_string(),
    }
}

fn item_name(item: &Value) -> Option<(&'static str, &str)> {
    ["mountPath", "name"].into_iter().find_map(|key| Some((key, item[key].as_str()?)))
}

fn children(sides: Sides<'_>, indent: usize, place: &Rc<str>, lines: &mut Vec<Line>) {
    let mut keys =
        Vec::from_iter(sides.into_iter().flatten().filter_map(Value::as_object).flat_map(|side| side.keys()));
    keys.sort_unstable();
    keys.dedup();
    for key in keys {
        let field = sides.map(|side| side?.get(key).filter(|value| !value.is_null()));
        let inner = || if place.is_empty() { key.clone() } else { format!("{place}.{key}") };
        node(field, &format!("{}:", scalar(&key.as_str().into())), indent, place, &inner, lines);
    }
    let [old, new] = sides.map(|side| side.and_then(Value::as_array).map_or(&[][..], Vec::as_slice));
    for item in paired(old, new) {
        let inner = || match item[1].or(item[0]).and_then(item_name) {
            Some((key, name)) => format!("{place}[{key}={name}]"),
            None => format!("{place}[]"),
        };
        node(item, "-", indent, place, &inner, lines);
    }
}

/// Items are the same thing if they have one name or are equal, or else if one takes the other's place.
fn paired<'a>(old: &'a [Value], new: &'a [Value]) -> Vec<Sides<'a>> {
    let both = |old: &'a [Value], new: &'a [Value]| old.iter().zip(new).map(|(a, b)| [Some(a), Some(b)]);
    let apart = |old: &'a [Value], new: &'a [Value]| {
        old.iter().map(|it| [Some(it), None]).chain(new.iter().map(|it| [None, Some(it)]))
    };
    if old.is_empty() || new.is_empty() {
        return apart(old, new).collect();
    }
    let identity = |item: &Value| item_name(item).map_or_else(|| item.to_string(), |(_, name)| name.to_owned());
    let [old_names, new_names] = [old, new].map(|list| Vec::from_iter(list.iter().map(identity)));
    let [old_names, new_names] = [&old_names, &new_names].map(|names| Vec::from_iter(names.iter().map(String::as_str)));
    let mut pairs = Vec::new();
    for (_, removed, added) in compare(&old_names, &new_names) {
        if removed.len() == added.len() {
            pairs.extend(both(&old[removed], &new[added]));
        } else {
            pairs.extend(apart(&old[removed], &new[added]));
        }
    }
    pairs
}

/// One field or list item. `lead` is its key with the colon, or a dash.
fn node(
    sides: Sides<'_>,
    lead: &str,
    indent: usize,
    place: &Rc<str>,
    inner: &dyn Fn() -> String,
    lines: &mut Vec<Line>,
) {
    let (sign, value) = match sides {
        [Some(a), Some(b)] if (is_map(a) && is_map(b)) || (is_list(a) && is_list(b)) || a == b => (' ', a),
        [Some(_), Some(_)] => {
            node([sides[0], None], lead, indent, place, inner, lines);
            return node([None, sides[1]], lead, indent, place, inner, lines);
        }
        [Some(a), None] => ('-', a),
        [None, Some(b)] => ('+', b),
        [None, None] => return,
    };
    let line = |text: &str| Line { sign, text: format!("{:indent$}{text}", ""), place: place.clone() };
    match value {
        _ if (is_map(value) || is_list(value)) && lead == "-" => {
            let first = lines.len();
            children(sides, indent + 2, &inner().into(), lines);
            put_dash(lines, first, indent);
        }
        _ if is_map(value) || is_list(value) => {
            lines.push(line(lead));
            children(sides, if is_map(value) { indent + 2 } else { indent }, &inner().into(), lines);
        }
        Value::String(text) if text.contains('\n') => {
            let (style, text) = text.strip_suffix('\n').map_or(("|-", text.as_str()), |text| ("|", text));
            lines.push(line(&format!("{lead} {style}")));
            let place: Rc<str> = inner().into();
            lines.extend(text.split('\n').map(|text| Line { place: place.clone(), ..line(&format!("  {text}")) }));
        }
        _ => lines.push(line(&format!("{lead} {}", scalar(value)))),
    }
}

/// Each side's first line of an item has the dash. A line that is the first of only one side differs between them.
fn put_dash(lines: &mut Vec<Line>, first: usize, indent: usize) {
    let dash = |line: &mut Line| line.text.replace_range(indent..=indent, "-");
    let Some(line) = lines.get_mut(first) else { return };
    dash(line);
    let sign = line.sign;
    let Some(at) = (first..lines.len()).find(|&at| sign != ' ' && lines[at].sign != sign) else { return };
    if lines[at].sign == ' ' {
        let copy = Line { sign, ..lines[at].clone() };
        lines[at].sign = if sign == '-' { '+' } else { '-' };
        lines.insert(at + 1, copy);
    }
    dash(&mut lines[at]);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_hunk_names_its_field_and_a_file_differs_line_by_line() {
        let with = |image, file| json!({"containers": [{"image": image, "name": "web"}], "file": file});
        let expected = [
            "@@ -1,6 +1,6 @@ containers[name=web]",
            " containers:",
            "-- image: web:1",
            "+- image: web:2",
            "   name: web",
            " file: |",
            "   a",
            "-  b ",
            "+  c",
        ];
        assert_eq!(hunks(&with("web:1", "a\nb \n"), &with("web:2", "a\nc\n")), expected);
    }

    #[test]
    fn each_side_is_the_yaml_of_its_object() {
        let before = json!({"list": [{"name": "a"}, [1, "2"], {"b": {}, "c": true}], "z": "no"});
        let after = json!({"list": [{"args": ["x"], "name": "a"}, [1], {"c": true}], "z": {"y": "1\n2"}});
        let lines = hunks(&before, &after);
        for (other, object) in [('+', before), ('-', after)] {
            let own = Vec::from_iter(lines[1..].iter().filter(|it| !it.starts_with(other)).map(|it| &it[1..]));
            assert_eq!(serde_yaml::from_str::<Value>(&own.join("\n")).unwrap(), object);
        }
    }
}
