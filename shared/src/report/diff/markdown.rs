//! `ordered-diff -o markdown`: a comment for a pull request.

use super::{Review, lines, relabelled, remarks};
use crate::model::pace::give_way;
use crate::plan::diff::{ObjectDiff, Verb};
use crate::report::markdown::{code, fenced, fitting};
use crate::report::text::escaped;

/// GitHub's limit on a comment is in characters, of which none takes less than a byte.
const LIMIT: usize = 65_536;
/// For the note on what was cut, and the line breaks between the parts.
const RESERVE: usize = 400;
/// The bytes below which a diff is not worth showing.
const SHORTEST_DIFF: usize = 600;

fn row(entry: &ObjectDiff) -> String {
    let is_grave = entry.verb <= Verb::Replace || entry.refusal.is_some();
    let action = if is_grave { format!("**{}**", entry.verb.word()) } else { entry.verb.word().into() };
    let remarks = Vec::from_iter(remarks(entry, 10).iter().map(|remark| code(remark))).join("<br>");
    format!("| {action} | {} | {remarks} |\n", code(&entry.id.to_string()))
}

fn size(lines: &[String]) -> usize {
    lines.iter().map(|line| line.len() + 1).sum()
}

fn folded(entry: &ObjectDiff, lines: &[String], shown: usize) -> String {
    let mut text = lines[..shown].join("\n");
    if shown < lines.len() {
        text += &format!("\n… {} more lines", lines.len() - shown);
    }

    let title = format!("{} {}", entry.verb.word(), code(&entry.id.to_string()));
    format!("<details><summary>{title}</summary>\n\n{}\n</details>\n", fenced("diff", &text))
}

/// Small diffs stay whole, and the large ones share what room is left. Also returns how many were shortened, and how
/// many left out.
async fn diffs(entries: &[&ObjectDiff], mut room: usize) -> (String, usize, usize) {
    let hunks =
        |entry: &ObjectDiff| Vec::from_iter(lines::hunks(&entry.before, &entry.after).iter().map(|line| escaped(line)));
    let mut all = Vec::new();
    for &entry in entries {
        give_way().await;
        all.push((entry, hunks(entry)));
    }
    all.retain(|(_, lines)| !lines.is_empty());
    let frames: usize = all.iter().map(|(entry, lines)| folded(entry, lines, 0).len()).sum();
    let sizes = Vec::from_iter(all.iter().map(|(_, lines)| size(lines)));
    let mut share = room;
    while share > SHORTEST_DIFF && frames + sizes.iter().map(|size| share.min(*size)).sum::<usize>() > room {
        share -= share / 16;
    }
    let (mut text, mut shortened, mut left_out) = (String::new(), 0, 0);
    for (entry, lines) in &all {
        let shown = fitting(lines, share);
        let part = folded(entry, lines, shown);
        if part.len() > room {
            left_out += 1;
            continue;
        }
        shortened += usize::from(shown < lines.len());
        room -= part.len();
        text += &part;
    }
    (text, shortened, left_out)
}

pub(super) async fn page(review: &Review<'_>) -> String {
    let caveat = if review.is_validated { "" } else { " Not validated by the server." };
    let (counts, context, digest) = (review.counts(), code(review.context), &review.diff.digest);
    let mut page = format!("**{counts}** in context {context}.{caveat}\n\nDigest: `{digest}`\n");

    let (mut entries, relabelled) = relabelled::sort_out(review.entries());
    entries.sort_by_key(|entry| (entry.refusal.is_none(), entry.verb));
    let groups =
        relabelled.iter().map(|group| format!("| update | {} | {} |\n", code(&group.subject()), code(&group.remark)));
    let rows = Vec::from_iter(entries.iter().map(|entry| row(entry)).chain(groups));
    let notes = Vec::from_iter(review.notes().iter().map(|note| format!("- {}\n", code(note))));
    let (rows_shown, notes_shown) = (fitting(&rows, LIMIT / 2), fitting(&notes, LIMIT / 8));
    if rows_shown > 0 {
        page += &format!("\n| Action | Object | Remarks |\n|---|---|---|\n{}", rows[..rows_shown].concat());
    }
    if notes_shown > 0 {
        page += &format!("\n{}", notes[..notes_shown].concat());
    }
    let (diffs, shortened, left_out) = diffs(&entries, LIMIT.saturating_sub(page.len() + RESERVE)).await;
    page += &format!("\n{diffs}");

    let cuts = [
        (rows.len() - rows_shown, "rows left out"),
        (notes.len() - notes_shown, "notes left out"),
        (shortened, "diffs shortened"),
        (left_out, "diffs left out"),
    ];
    let cuts =
        Vec::from_iter(cuts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{what}: {count}")));
    if !cuts.is_empty() {
        page += &format!("\n**Cut to fit a comment** ({}). `-o diff` shows everything.", cuts.join(", "));
    }
    page.trim_end().to_owned()
}
