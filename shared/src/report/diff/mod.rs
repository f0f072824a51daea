//! What a run would do, as a unified diff of YAML, a summary, Markdown or JSON.

mod json;
mod lines;
mod markdown;
mod relabelled;

use console::Term;
use serde_json::Value;

use super::text;
use super::text::{Palette, Tone, escaped, escaped_json};
use crate::model::object::ObjectId;
use crate::model::pace::give_way;
use crate::model::text::{IN_PASSING, first_few};
use crate::plan::diff::{Diff, Fate, ObjectDiff, ReleaseDiff, Verb};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Diff,
    Summary,
    Markdown,
    Json,
}

pub struct Review<'a> {
    pub diff: &'a Diff,
    pub context: &'a str,
    pub is_validated: bool,
}

/// The diff of one object, for `--diff`.
pub(super) fn render(id: &ObjectId, before: Value, after: Value, palette: Palette) -> Option<String> {
    Some(unified(id, &before, &after, palette).join("\n")).filter(|text| !text.is_empty())
}

fn unified(id: &ObjectId, before: &Value, after: &Value, palette: Palette) -> Vec<String> {
    let hunks = lines::hunks(before, after);
    let heading = ["--- live", "+++ new "].map(|side| palette.paint(Tone::Heading, &escaped(&format!("{side} {id}"))));
    let lines = hunks.iter().map(|line| escaped(line)).map(|line| match line.chars().next() {
        Some('+') => palette.paint(Tone::Good, &line),
        Some('-') => palette.paint(Tone::Bad, &line),
        Some('@') => palette.paint(Tone::Faint, &line),
        _ => line,
    });
    heading.into_iter().filter(|_| !hunks.is_empty()).chain(lines).collect()
}

/// What there is to know of an entry beside its fields.
fn remarks(entry: &ObjectDiff, named: usize) -> Vec<String> {
    let along = first_few(entry.takes_along.iter().map(ObjectId::short), named);
    let all = [
        entry.refusal.as_ref().map(|failure| format!("REFUSED: {}", failure.why.message)),
        entry.reason.clone(),
        entry.restarts_pods.then(|| "restarts its Pods".into()),
        (!along.is_empty()).then(|| format!("also deletes {along}")),
        entry.release.as_ref().map(|name| format!("Helm release {name}")),
        entry.until.as_ref().map(|until| format!("not validated until {until}")),
    ];
    all.into_iter().flatten().collect()
}

impl Review<'_> {
    pub async fn print(&self, format: Format, color: bool) -> String {
        match format {
            Format::Diff => self.text(true, Palette(color)).await,
            Format::Summary => self.text(false, Palette(color)).await,
            Format::Markdown => markdown::page(self).await,
            Format::Json => escaped_json(&json::object(self).await.to_string()),
        }
    }

    /// Where nothing changes, what runs every time is only counted.
    fn entries(&self) -> impl Iterator<Item = &ObjectDiff> {
        let has_changes = self.diff.has_changes();
        self.diff.entries.iter().filter(move |entry| has_changes || entry.refusal.is_some())
    }

    /// `2 to create, 1 to update, 14 unchanged`
    fn counts(&self) -> String {
        let entries = &self.diff.entries;
        let verbs = [Verb::Create, Verb::Update, Verb::Replace, Verb::Prune, Verb::Run];
        let of_verb =
            |verb: Verb| (entries.iter().filter(|entry| entry.verb == verb).count(), format!("to {}", verb.word()));
        let refused = (entries.iter().filter(|entry| entry.refusal.is_some()).count(), "refused".into());
        let edited = (if self.diff.is_strict { self.diff.hand_edits.len() } else { 0 }, "edited by hand".into());
        // Where no object changes, only this shows why the exit code says that something does.
        let is_all = entries.iter().all(|entry| entry.verb == Verb::Run);
        let releases = (if is_all { self.diff.releases.len() } else { 0 }, "to record for Helm".into());
        let all = verbs.map(of_verb).into_iter().chain([
            releases,
            refused,
            edited,
            (self.diff.unchanged, "unchanged".into()),
        ]);
        let counts = all.filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}"));
        Vec::from_iter((!self.diff.has_changes()).then(|| "No changes".to_owned()).into_iter().chain(counts)).join(", ")
    }

    fn notes(&self) -> Vec<String> {
        let kept = self.diff.kept.iter().map(|(id, why)| format!("{id} stays: {}", why.message));
        let edits = self.diff.hand_edits.iter().map(|(id, edit)| {
            let fields = first_few(&edit.fields, 10);
            format!("{id} keeps what was added by hand: {fields} ({}, {})", edit.manager, edit.time)
        });
        let retired =
            self.diff.retired.iter().map(|name| format!("the Helm release {name} is taken over, and its records go"));
        let releases = self.diff.releases.iter().map(|ReleaseDiff { id, fate }| {
            let fate = match fate {
                Fate::Revised { revision, chart, version } => {
                    format!("gets revision {revision}, from {chart} {version}")
                }
                Fate::Uninstalled => "is uninstalled".into(),
                Fate::Unknown => "is not validated until the stages before it have run, as its chart needs them".into(),
            };
            format!("the Helm release {} in namespace {} {fate}", id.name, id.namespace)
        });
        retired.chain(releases).chain(kept).chain(edits).collect()
    }

    async fn text(&self, with_diffs: bool, palette: Palette) -> String {
        let mut lines = Vec::new();
        let fit = |line: String| text::wrapped(&line, text::width_of(&Term::stdout()), "replace ".len());
        let (entries, relabelled) = relabelled::sort_out(self.entries());
        let width = if with_diffs { 0 } else { "replace".len() };
        for entry in entries {
            give_way().await;
            let tone = match entry.verb {
                Verb::Prune | Verb::Replace => Tone::Bad,
                Verb::Update => Tone::Caution,
                Verb::Create => Tone::Good,
                Verb::Run => Tone::Faint,
            };
            let mut remarks = remarks(entry, if with_diffs { 20 } else { IN_PASSING });
            if !with_diffs && matches!(entry.verb, Verb::Update | Verb::Replace) {
                remarks.push(first_few(entry.fields().iter().map(|field| &field.path), IN_PASSING));
                remarks.retain(|remark| !remark.is_empty());
            }
            let subject =
                if remarks.is_empty() { entry.id.to_string() } else { format!("{}: {}", entry.id, remarks.join("; ")) };
            lines.push(fit(format!(
                "{} {}",
                palette.paint(tone, &format!("{:width$}", entry.verb.word())),
                escaped(&subject)
            )));
            if with_diffs {
                lines.extend(unified(&entry.id, &entry.before, &entry.after, palette));
                lines.push(String::new());
            }
        }
        let update = palette.paint(Tone::Caution, &format!("{:width$}", Verb::Update.word()));
        lines.extend(
            relabelled
                .iter()
                .map(|group| format!("{update} {}: {}", escaped(&group.subject()), escaped(&group.remark)))
                .map(fit),
        );
        let label = palette.paint(Tone::Caution, "note:");
        lines.extend(self.notes().iter().map(|note| format!("{label} {}", escaped(note))).map(fit));
        let caveat = if self.is_validated { "" } else { "; not validated by the server" };
        lines.push(format!(
            "{} (context {}{caveat})",
            palette.paint(Tone::Heading, &self.counts()),
            escaped(self.context)
        ));
        lines.push(format!("digest: {}", self.diff.digest));
        lines.join("\n")
    }
}
