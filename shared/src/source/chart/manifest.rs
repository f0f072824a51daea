//! The text in which Helm keeps a revision's manifests: one YAML document after another, each under its template's name.

use serde_json::Value;

use super::Manifests;
use crate::helm::{Revision, as_yaml};
use crate::model::error::Fatal;
use crate::model::object::ObjectId;
use crate::model::pace::on_thread;
use crate::rules::fields::helm;
use crate::source::manifest::{Document, parse};

const SOURCE: &str = "# Source: ";

/// Each document's text, and the path of its template if it says.
fn pieces(text: &str) -> Vec<(Option<&str>, String)> {
    let lines = Vec::from_iter(text.split_inclusive('\n'));
    let pieces = lines.split(|line| line.trim_end() == "---").filter(|lines| !lines.is_empty());

    pieces
        .map(|lines| match lines[0].strip_prefix(SOURCE) {
            Some(path) => (Some(path.trim_end()), lines[1..].concat()),
            None => (None, lines.concat()),
        })
        .collect()
}

/// A line number counts within the rendered document, which is not the template's line.
fn documents(text: &str, path: &str) -> Result<Vec<Document>, Fatal> {
    let parsed = pieces(text)
        .into_iter()
        .map(|(own, piece)| parse(piece.as_bytes(), &format!("the rendered {}", own.unwrap_or(path))));
    Ok(parsed.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
}

pub(super) async fn read(release: &ObjectId, revision: &Revision) -> Result<Manifests, Fatal> {
    let (release, text) = (release.clone(), revision.manifest().to_owned());
    let hooks =
        Vec::from_iter(revision.hooks().map(|(path, text, has_run)| (path.to_owned(), text.to_owned(), has_run)));
    on_thread(move || {
        let mut all = Manifests { objects: documents(&text, &format!("release {}", release.name))?, hooks: Vec::new() };
        all.objects.iter_mut().for_each(|document| helm::mark(&mut document.body, &release));
        for (path, text, has_run) in hooks {
            all.hooks.extend(documents(&text, &path)?.into_iter().map(|hook| (hook, has_run)));
        }
        Ok(all)
    })
    .await
}

/// Changes a revision's manifests, so that its record says what was applied. The others keep their text.
pub(super) fn edit(revision: &mut Revision, mut change: impl FnMut(&mut Value)) {
    revision.rewrite(|text| {
        let (mut edited, mut has_changed) = (String::new(), false);
        for (path, piece) in pieces(text) {
            let before = Vec::from_iter(
                parse(piece.as_bytes(), "").unwrap_or_default().into_iter().map(|document| document.body),
            );
            let mut after = before.clone();
            after.iter_mut().for_each(&mut change);
            has_changed |= after != before;
            let texts = if after == before { vec![piece] } else { after.iter().map(as_yaml).collect() };
            for text in texts {
                edited.push_str("---\n");
                edited.extend(path.map(|path| format!("{SOURCE}{path}\n")));
                edited.extend([text.strip_suffix('\n').unwrap_or(&text), "\n"]);
            }
        }
        has_changed.then_some(edited)
    });
}
