//! What `ordered-history` prints on stdout.

use console::Term;
use serde_json::{Value, json};

use super::Format;
use super::text::{escaped, escaped_json};
use super::text::{width_of, wrapped};
use crate::helm::Bookmark;
use crate::inventory::history::{Revision, Snapshot};
use crate::model::mask::{KnownSecrets, masked};
use crate::model::object::ObjectId;

/// As much of a commit as git shows.
const SHORT_COMMIT: usize = 8;

pub struct SetRow {
    /// Of the set's record.
    pub id: ObjectId,
    pub members: usize,
    pub newest: Option<Revision>,
}

fn text(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| line + "\n").collect()
}

/// On a terminal that is too narrow, these columns go below their row, one after another until the rest fits.
const MOVABLE: [&str; 4] = ["MESSAGE", "CHANGES", "USER", "COMMIT"];
const GAP: &str = "   ";

fn table(heading: &str, rows: Vec<Vec<String>>) -> Vec<String> {
    let (room, names) = (width_of(&Term::stdout()), Vec::from_iter(heading.split_whitespace().map(str::to_owned)));
    let cell = |text: &String| if text.is_empty() { "-".to_owned() } else { escaped(text) };
    let rows = Vec::from_iter(
        (!rows.is_empty()).then_some(&names).into_iter().chain(&rows).map(|row| Vec::from_iter(row.iter().map(cell))),
    );
    let widths = Vec::from_iter(
        (0..names.len()).map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default()),
    );
    let (mut kept, mut moved) = (Vec::from_iter(0..names.len()), Vec::new());
    for name in MOVABLE {
        if kept.iter().map(|&column| widths[column] + GAP.len()).sum::<usize>() - GAP.len() > room {
            moved.extend(kept.extract_if(.., |column| names[*column] == name));
        }
    }
    moved.sort_unstable();
    let lines = |(at, row): (usize, &Vec<String>)| {
        let cells = String::from_iter(kept.iter().map(|&column| format!("{:1$}{GAP}", row[column], widths[column])));
        let below = moved.iter().filter(|&&column| at > 0 && row[column] != "-");
        let below =
            below.map(|&column| wrapped(&format!("  {}: {}", names[column].to_lowercase(), row[column]), room, 4));
        Vec::from_iter([cells.trim_end().to_owned()].into_iter().chain(below))
    };
    rows.iter().enumerate().flat_map(lines).collect()
}

fn as_json(revision: &Revision) -> Value {
    let release = |Bookmark { name, namespace, chart, version, revision, .. }: &Bookmark| json!({"name": name, "namespace": namespace, "chart": chart, "version": version, "revision": revision});
    let mut line = json!({
            "revision": revision.number,
            "time": revision.time,
            "user": revision.user,
            "outcome": revision.outcome,
            "restorable": revision.is_restorable(),
            "counts": revision.counts,
            "message": revision.message,
            "commit": revision.commit,
            "rollbackTo": revision.rollback_to,
            "pointOfNoReturn": revision.point_of_no_return,
    "releases": Some(Vec::from_iter(revision.releases.iter().map(release))).filter(|releases| !releases.is_empty()),
    });
    if let Some(keys) = line.as_object_mut() {
        keys.retain(|_, value| !value.is_null());
    }
    line
}

fn remarks(revision: &Revision) -> String {
    let rollback = revision.rollback_to.map(|number| format!("rollback to {number}"));
    let mark = revision.point_of_no_return.as_ref().map(|_| "point of no return".to_owned());
    Vec::from_iter(rollback.into_iter().chain(mark).chain(revision.message.clone())).join("; ")
}

pub fn revisions(revisions: &[Revision], format: Format) -> String {
    let row = |(at, revision): (usize, &Revision)| {
        let counts = revision.counts.iter().filter(|(word, _)| *word != "unchanged");
        let is_new = |release: &&Bookmark| !revisions[..at].iter().any(|earlier| earlier.releases.contains(release));
        let releases = revision
            .releases
            .iter()
            .filter(is_new)
            .map(|release| format!("release {} ({} {})", release.name, release.chart, release.version));
        let changes = counts.map(|(word, count)| format!("{count} {word}")).chain(releases);
        vec![
            revision.number.to_string(),
            revision.time.clone(),
            revision.user.clone(),
            revision.outcome.word().into(),
            Vec::from_iter(changes).join(", "),
            if revision.is_restorable() { "yes" } else { "no" }.into(),
            revision.commit.iter().flat_map(|commit| commit.chars().take(SHORT_COMMIT)).collect(),
            remarks(revision),
        ]
    };
    match format {
        Format::Json => text(revisions.iter().map(|revision| escaped_json(&as_json(revision).to_string()))),
        Format::Name => text(revisions.iter().map(|revision| revision.number.to_string())),
        _ => text(table(
            "REVISION TIME USER OUTCOME CHANGES RESTORABLE COMMIT MESSAGE",
            revisions.iter().enumerate().map(row).collect(),
        )),
    }
}

pub fn sets(sets: &[SetRow], with_namespace: bool, format: Format) -> String {
    let line = |set: &SetRow| {
        let mut line = set.newest.as_ref().map_or_else(|| json!({}), as_json);
        line["name"] = set.id.name.as_str().into();
        line["namespace"] = set.id.namespace.as_str().into();
        line["members"] = set.members.into();
        line.to_string()
    };
    let row = |set: &SetRow| {
        let newest = |revision: &Revision| {
            [
                revision.number.to_string(),
                revision.time.clone(),
                revision.user.clone(),
                revision.outcome.word().into(),
                remarks(revision),
            ]
        };
        let own = with_namespace
            .then(|| set.id.namespace.clone())
            .into_iter()
            .chain([set.id.name.clone(), set.members.to_string()]);
        own.chain(set.newest.as_ref().map(newest).unwrap_or_default()).collect()
    };
    let heading =
        format!("{} NAME MEMBERS REVISION TIME USER OUTCOME MESSAGE", if with_namespace { "NAMESPACE" } else { "" });
    match format {
        Format::Json => text(sets.iter().map(|set| escaped_json(&line(set)))),
        Format::Name => text(sets.iter().map(|set| escaped(&set.id.name))),
        _ => text(table(&heading, sets.iter().map(row).collect())),
    }
}

pub fn manifests(snapshot: &Snapshot, secrets: &KnownSecrets, format: Format) -> String {
    snapshot.manifests().for_each(|manifest| secrets.learn(manifest));
    text(snapshot.manifests().map(|manifest| {
        let id = Snapshot::id_of(manifest);
        let shown = masked(manifest, secrets);
        match format {
            Format::Json => escaped_json(&shown.to_string()),
            Format::Name => escaped(&id.short()),
            _ => format!("---\n{}", yaml(&shown)),
        }
    }))
}

/// YAML leaves raw some characters that a terminal obeys. JSON, which is YAML too, can escape them.
pub fn yaml(object: &Value) -> String {
    let yaml = serde_yaml::to_string(object).unwrap_or_default();
    if escaped_json(&yaml) != yaml {
        return escaped_json(&format!("{object:#}"));
    }
    yaml.strip_suffix('\n').unwrap_or_default().to_owned()
}
