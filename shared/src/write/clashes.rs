//! A valid manifest that is refused for what else is on the object: the other member of a union, a list item with the
//! same name under another key. Only the server knows every such rule, so dry runs find the fields.

use serde_json::Value;

use super::{Attempt, Progress, Refusal, Writer};
use crate::model::api_error::ApiError;
use crate::model::failure::Failure;
use crate::model::reason::Reason;
use crate::rules::fields::{self, Leftover};
use crate::write::replacement::immutable_change;

pub(super) async fn resolve_clash(
    writer: &Writer<'_>,
    error: ApiError,
    body: &Value,
    leftovers: &[Leftover],
    progress: &mut Progress,
) -> Result<Attempt, Refusal> {
    let is_untried = error.is_invalid() && progress.clashing.is_empty();
    let Some(live) = progress.live.clone().filter(|_| is_untried) else { return Err(error.into()) };
    if let Some(change) = immutable_change(writer.target, &error).await {
        return Err(Refusal::Immutable { live, change });
    }
    let merged = fields::merge(body, &live, writer.manager);
    let suspects = fields::suspects(&merged, &error.causes, &live, writer.manager);
    let trial = Trial { writer, live: &live, merged: fields::without(&merged.object, leftovers) };
    let clashing = trial.clashing(suspects).await?;
    if clashing.is_empty() {
        return Err(error.into());
    }
    check_removable(writer, &clashing, &format!("it clashes with the manifest ({error})"))?;
    // Admission has its say before any field changes hands.
    let result = writer.try_out(&live, &fields::without(&trial.merged, &clashing)).await?;
    for Leftover { path, holders } in &clashing {
        if let Some(holder) = holders.first() {
            let (id, manager) = (writer.item.id.short(), &holder.manager);
            let warning = format!("{id}: {path}, set by {manager:?}, clashes with the manifest and has to go");
            writer.target.session.events.warn(warning);
        }
    }
    progress.clashing = clashing;
    Ok(if writer.dry_run { Attempt::Present(result) } else { Attempt::Again })
}

pub(super) fn check_removable(writer: &Writer<'_>, leftovers: &[Leftover], why: &str) -> Result<(), Failure> {
    let held = |leftover: &Leftover| {
        leftover.rivals().next().map(|manager| format!("{} is managed by {manager:?}", leftover.path))
    };
    let fields: Vec<_> = leftovers.iter().filter_map(held).collect();
    if fields.is_empty() || writer.target.terms.force_conflicts {
        return Ok(());
    }
    Err(Failure::new(Reason::Conflict, format!("conflict: {}, and {why}", fields.join("; ")))
        .advise("To remove that field, run again with --force-conflicts."))
}

struct Trial<'a> {
    writer: &'a Writer<'a>,
    live: &'a Value,
    merged: Value,
}

impl Trial<'_> {
    async fn is_valid_without(&self, leftovers: &[Leftover]) -> Result<bool, ApiError> {
        match self.writer.try_out(self.live, &fields::without(&self.merged, leftovers)).await {
            Ok(_) => Ok(true),
            Err(error) if error.is_transient() => Err(error),
            // Validation comes before admission.
            Err(error) => Ok(error.is_denial()),
        }
    }

    /// The fields that must go, none of which could stay. Empty if the manifest itself is at fault.
    async fn clashing(&self, suspects: Vec<Vec<Leftover>>) -> Result<Vec<Leftover>, ApiError> {
        for mut doomed in suspects {
            if self.is_valid_without(&doomed).await? {
                // One field may need another, as a mount needs its volume, so sparing one may spare more.
                while self.spare(&mut doomed).await? {}
                return Ok(doomed);
            }
        }
        Ok(Vec::new())
    }

    /// Takes out of `doomed` what can stay, by halves. Whether there was any.
    async fn spare(&self, doomed: &mut Vec<Leftover>) -> Result<bool, ApiError> {
        let mut groups = vec![doomed.clone()];
        let mut has_spared = false;
        while let Some(mut group) = groups.pop().filter(|group| !group.is_empty()) {
            let mut rest: Vec<_> = doomed.iter().filter(|candidate| !group.contains(candidate)).cloned().collect();
            if self.is_valid_without(&rest).await? {
                (*doomed, has_spared) = (rest, true);
            } else if group.len() > 1 {
                let second_half = group.split_off(group.len() / 2);
                groups.extend([second_half, group]);
            } else {
                let parts = group[0].parts(self.live, self.writer.manager);
                rest.extend(parts.iter().cloned());
                if !parts.is_empty() && self.is_valid_without(&rest).await? {
                    (*doomed, has_spared) = (rest, true);
                    groups.push(parts);
                }
            }
        }
        Ok(has_spared)
    }
}
