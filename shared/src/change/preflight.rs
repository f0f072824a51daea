//! Decides for all objects at once, before anything is written, and tells final refusals from curable ones.

use futures::future::join_all;

use super::{Action, Basis, Change, Decision, admission, unless_held_up};
use crate::cluster::patience;
use crate::model::api_error::ApiError;
use crate::model::failure::Failure;
use crate::model::item::{Item, Role};
use crate::model::reason::Reason;
use crate::rules::cure::{self, Admission, Pending};

/// What the stages before this one would have done, when they have only been rehearsed.
#[derive(Clone, Default)]
pub struct Earlier {
    /// Each with whether it exists now.
    writes: Vec<(Item, bool)>,
    /// A Helm release, whose hooks and operators may do anything.
    pub release: Option<String>,
}

impl Earlier {
    pub(super) fn add(&mut self, change: &Change<'_>) {
        self.release = change.release.as_ref().map(|it| it.name.clone()).or(self.release.take());
        self.writes.extend(change.writes().into_iter().map(|(at, exists)| (change.items[at].clone(), exists)));
    }

    /// Whether the cluster may look different in any way at all by the time that a later stage starts.
    pub fn may_do_anything(&self) -> bool {
        self.release.is_some() || self.writes.iter().any(|(item, _)| cure::acts_on_the_cluster(item))
    }

    pub(super) fn items(&self) -> impl Iterator<Item = &Item> {
        self.writes.iter().map(|(item, _)| item)
    }
}

impl Change<'_> {
    /// Compares every manifest with its live object. It makes no request that the apply would not make.
    pub async fn read(&self) {
        let is_unread = |at: &usize| matches!(self.decisions[*at].borrow().basis, Basis::Unread);
        let to_apply = (0..self.items.len()).filter(|&at| self.items[at].role == Role::Apply).filter(is_unread);
        join_all(to_apply.map(async |at| {
            let item = &self.items[at];
            let decision =
                unless_held_up(item.resource.is_custom(), Box::pin(self.compare(at))).await.and_then(Result::ok);
            let unreadable = || Basis::Provisional { until: "it can be read".into(), needs: Vec::new() };
            self.decisions[at].replace(decision.unwrap_or_else(|| Decision::unproved(item, None, unreadable())));
        }))
        .await;
    }

    /// Whether an object that exists would be updated, replaced or deleted. Hooks start afresh on every run.
    pub fn touches_live_objects(&self) -> bool {
        self.decisions().any(|(item, decision)| !item.is_hook() && decision.writes() && decision.before.is_some())
    }

    /// Whether something of the release exists. Namespaces and CRDs are often made beforehand.
    pub fn finds_a_release(&self) -> bool {
        self.decisions().any(|(item, it)| it.before.is_some() && !item.id.is_namespace_or_crd() && !item.is_hook())
    }

    /// Whether an object other than a hook would be written.
    pub fn changes_anything(&self) -> bool {
        self.decisions().any(|(item, decision)| !item.is_hook() && decision.writes())
    }

    /// Has the server judge every write that it has not judged yet.
    pub async fn validate(&self, earlier: &Earlier) {
        self.validate_some(|_| true, earlier).await;
    }

    pub async fn validate_some(&self, is_wanted: impl Fn(&Item) -> bool, earlier: &Earlier) {
        let is_open = |at: &usize| matches!(self.decisions[*at].borrow().basis, Basis::Unread | Basis::Read);
        let open: Vec<_> = (0..self.items.len()).filter(is_open).filter(|&at| is_wanted(&self.items[at])).collect();
        join_all(open.iter().map(async |&at| {
            let decision = self.decide(at, Some(patience::PREVIEW)).await;
            self.decisions[at].replace(decision);
        }))
        .await;

        let refusals: Vec<_> = open.iter().filter_map(|&at| Some((at, self.decision(at).refusal()?.clone()))).collect();
        let is_denied = refusals.iter().any(|(_, failure)| failure.answer.as_ref().is_some_and(|it| it.is_denial()));
        let admission = if is_denied { admission::read(self, earlier).await } else { Admission::default() };
        let writes = self.writes();
        for (at, failure) in refusals {
            if let Some(until) = self.cure(at, &failure, &writes, earlier, &admission) {
                self.defer(at, until);
            }
        }
    }

    /// The items that would be written and are not refused, each with whether it exists.
    fn writes(&self) -> Vec<(usize, bool)> {
        let writes = self.decisions().enumerate().filter(|(_, (_, it))| it.writes() && it.refusal().is_none());
        writes.map(|(at, (_, decision))| (at, decision.before.is_some())).collect()
    }

    /// What may lift a refusal, if anything may.
    fn cure(
        &self,
        at: usize,
        failure: &Failure,
        writes: &[(usize, bool)],
        earlier: &Earlier,
        admission: &Admission,
    ) -> Option<String> {
        let (refused, answer) = (&self.items[at], failure.answer.as_deref());
        if answer.is_some_and(|answer| cure::is_beyond_cure(refused, answer)) {
            return None;
        }
        let own = writes.iter().map(|&(other, exists)| (&self.items[other], exists));
        let own = own.map(|(item, exists)| Pending { item, exists, is_earlier: cure::goes_before(item, refused) });
        let staged = earlier.writes.iter().map(|(item, exists)| Pending { item, exists: *exists, is_earlier: true });
        let curer = staged.chain(own).find(|other| cure::could_cure(other, refused, answer, admission));
        let by_release = || earlier.release.as_ref().map(|name| format!("the release {name} is installed"));
        curer.map(|other| format!("{} is applied", other.item.id.short())).or_else(by_release)
    }

    fn defer(&self, at: usize, until: String) {
        self.decisions[at].borrow_mut().basis = Basis::Provisional { until, needs: Vec::new() };
    }

    /// Leaves each refused object to be refused at its turn.
    pub fn forget_refusals(&self) {
        for (item, decision) in self.items.iter().zip(&self.decisions) {
            if decision.borrow().refusal().is_some() {
                decision.replace(Decision::unread(item));
            }
        }
    }

    /// A real run has time to wait out what may pass by itself, so such a refusal does not stop it.
    pub fn defer_passing_refusals(&self) {
        for at in 0..self.items.len() {
            let decision = self.decision(at);
            let Some(failure) = decision.refusal() else { continue };
            let answer = failure.answer.as_deref();
            let may_pass = match decision.action {
                // What forbids a deletion now may be the very thing that the run replaces.
                Action::Delete => !answer.is_some_and(ApiError::lacks_permission),
                _ => failure.why.reason == Reason::InUse || answer.is_some_and(ApiError::is_no_verdict),
            };
            if may_pass {
                self.defer(at, "its turn".into());
            }
        }
    }
}
