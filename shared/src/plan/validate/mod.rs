//! Has the server judge a plan before anything is written, and tells final refusals from those that the run may cure.

mod admission;
pub mod pods;
mod reading;
mod rights;
mod server;

use std::time::Duration;

use futures::future::join_all;
use tokio::time::timeout;

use super::{Action, Decision, Plan, Planned, Proof, Steps};
use crate::cluster::patience;
use crate::inventory::set::Set;
use crate::model::api_error::ApiError;
use crate::model::failure::Failure;
use crate::model::item::Item;
use crate::model::reason::Reason;
use crate::removal::Readings;
use crate::rules::cure::{self, Admission, Pending};
use crate::session::Session;
use crate::source::desired::Label;

pub use self::reading::judge_by_reading;
pub use self::rights::refuse_missing_rights;
pub use self::server::decide;

/// A later phase may be unreadable until an earlier one has repaired something, so it is given up on in time.
const LONGEST_LOOK_AHEAD: Duration = Duration::from_secs(30);

/// What the phases before one will have done.
#[derive(Default)]
struct Earlier {
    writes: Vec<EarlierWrite>,
}

struct EarlierWrite {
    item: Item,
    exists: bool,
    /// The place of its stage.
    stage: Option<usize>,
}

impl Earlier {
    fn items(&self) -> impl Iterator<Item = &Item> {
        self.writes.iter().map(|write| &write.item)
    }
}

/// The items that would be written and are not refused, each with whether it exists.
fn writes(steps: &Steps) -> impl Iterator<Item = (&Item, bool)> {
    let writes = steps.entries().filter(|(_, entry)| entry.writes() && entry.refusal().is_none());
    writes.map(|(item, entry)| (item, entry.before.is_some()))
}

/// Has the server judge the entries that `is_wanted` and that it has not judged yet.
pub async fn validate(session: &Session, set: Option<&Set>, planned: &mut Planned, is_wanted: fn(&Item) -> bool) {
    let Planned { plan, readings } = planned;
    let look_ahead = LONGEST_LOOK_AHEAD.min(session.deadline.time_left() / 4);
    let asked = plan.steps().enumerate().map(async |(place, steps)| {
        let patience = if place == 0 || session.settings.is_dry_run() { patience::UNTIL_DEADLINE } else { look_ahead };
        timeout(patience, ask(session, set, readings, steps, is_wanted)).await.unwrap_or_else(|_| {
            session
                .events
                .warn("the rest of the run takes too long to validate now; each part will be when its turn comes");
            Vec::new()
        })
    });
    let mut answers = join_all(asked).await.into_iter();
    let mut earlier = Earlier::default();
    let labels =
        plan.foreseen().into_iter().filter(|phase| phase.work.steps().is_some()).map(|phase| phase.stage.clone());
    let labels = Vec::from_iter(labels);
    for (steps, label) in plan.steps_mut().zip(labels) {
        let answers = answers.next().unwrap_or_default();
        let asked = Vec::from_iter(answers.iter().map(|(at, _)| *at));
        answers.into_iter().for_each(|(at, decision)| steps.entries[at].adopt(decision));

        defer_curable(session, steps, label.as_ref(), &asked, &earlier).await;
        steps.settle();
        let stage = label.map(|label| label.index);
        earlier.writes.extend(writes(steps).map(|(item, exists)| EarlierWrite { item: item.clone(), exists, stage }));
    }
}

async fn ask(
    session: &Session,
    set: Option<&Set>,
    readings: &Readings,
    steps: &Steps,
    is_wanted: fn(&Item) -> bool,
) -> Vec<(usize, Decision)> {
    let is_open = |&at: &usize| {
        let (item, entry) = (&steps.items[at], &steps.entries[at]);
        matches!(entry.proof, Proof::Unread | Proof::Read) && (entry.writes() || item.is_hook()) && is_wanted(item)
    };
    let open = Vec::from_iter((0..steps.items.len()).filter(is_open));
    if open.is_empty() {
        return Vec::new();
    }
    let batch = steps.batch(session, set, readings);
    join_all(open.into_iter().map(async |at| (at, decide(batch.target(at), Some(patience::PREVIEW)).await))).await
}

async fn defer_curable(
    session: &Session,
    steps: &mut Steps,
    label: Option<&Label>,
    asked: &[usize],
    earlier: &Earlier,
) {
    let refusals = Vec::from_iter(asked.iter().filter_map(|&at| Some((at, steps.entries[at].refusal()?.clone()))));
    let is_denied =
        refusals.iter().any(|(_, failure)| failure.answer.as_ref().is_some_and(|answer| answer.is_denial()));
    let admission =
        if is_denied { admission::read(&session.api, &steps.items, earlier).await } else { Admission::default() };
    let cures =
        Vec::from_iter(refusals.iter().filter_map(|(at, failure)| {
            Some((*at, cure(&steps.items[*at], failure, steps, label, earlier, &admission)?))
        }));
    for (at, until) in cures {
        steps.entries[at].proof = Proof::Provisional { until, needs: Vec::new() };
    }
}

/// What may lift a refusal, if anything may.
fn cure(
    refused: &Item,
    failure: &Failure,
    steps: &Steps,
    label: Option<&Label>,
    earlier: &Earlier,
    admission: &Admission,
) -> Option<String> {
    let answer = failure.answer.as_deref();
    if answer.is_some_and(|answer| cure::is_beyond_cure(refused, answer)) {
        return None;
    }
    let own =
        writes(steps).map(|(item, exists)| Pending { item, exists, is_earlier: cure::goes_before(item, refused) });
    let staged = earlier.writes.iter().map(|write| {
        let is_earlier =
            label.zip(write.stage).is_none_or(|(label, stage)| stage == label.index || label.after.contains(&stage));
        Pending { item: &write.item, exists: write.exists, is_earlier }
    });
    let curer = staged.chain(own).find(|other| cure::could_cure(other, refused, answer, admission));

    curer
        .map(|other| format!("{} is applied", other.item.id.short()))
        .or_else(|| steps.doubt.clone().filter(|_| answer.is_some()))
}

/// Leaves to its turn each refusal that `may_pass`.
pub fn defer_refusals(plan: &mut Plan, may_pass: fn(&Action, &Failure) -> bool) {
    for entry in plan.steps_mut().flat_map(|steps| &mut steps.entries) {
        if entry.refusal().is_some_and(|failure| may_pass(&entry.action, failure)) {
            entry.proof = Proof::Provisional { until: "its turn".into(), needs: Vec::new() };
        }
    }
}

/// A real run has time to wait out what may pass by itself.
pub fn is_passing(action: &Action, failure: &Failure) -> bool {
    let answer = failure.answer.as_deref();
    match action {
        // What forbids a deletion now may be the very thing that the run replaces.
        Action::Delete => !answer.is_some_and(ApiError::lacks_permission),
        _ => failure.why.reason == Reason::InUse || answer.is_some_and(ApiError::is_no_verdict),
    }
}
