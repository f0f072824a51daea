//! Gives each item its one result, and words the errors.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::PhaseRun;
use crate::model::error::{Exit, Why};
use crate::model::event::{Event, Finding, ObjectResult, Outcome};
use crate::model::failure::{Failure, Severity};
use crate::model::item::Item;
use crate::model::object::ObjectId;
use crate::model::origin::Origin;
use crate::model::ownership::owns_pods;
use crate::model::reason::Reason;
use crate::model::stop::Cause;
use crate::model::text::bullets;
use crate::rules::order::scheduler::Scheduler;
use crate::rules::order::{Step, describe};

type OpenSteps = BTreeMap<usize, Option<Failure>>;

struct Unfinished {
    why: Why,
    /// What the diagnosis found, if anything.
    cause: Option<Why>,
    details: Option<String>,
    state: &'static str,
    /// Where several objects have one cause, such a one is held up by the others, and is not at fault.
    is_bystander: bool,
    is_hopeless: bool,
}

/// One cause, which gets one error.
struct Root<'a> {
    first: &'a Unfinished,
    culprits: Vec<usize>,
    held: usize,
    is_hopeless: bool,
}

impl PhaseRun<'_> {
    pub(super) fn conclude(&self, at: usize, outcome: Outcome, why: Option<Why>) {
        let (item, state) = (&self.items[at], &self.states[at]);
        self.session.events.done_waiting(&self.id(at));
        if state.has_result.replace(true) || !(item.reported || (outcome == Outcome::Failed && item.is_hook())) {
            return;
        }
        let outcome =
            if self.batch.terms.lifecycle.restores() && !item.is_hook() { outcome.as_restoration() } else { outcome };
        self.session.events.emit(Event::Result(ObjectResult {
            id: self.id(at),
            api_version: item.resource.api_version(),
            uid: self.turn(at).uid().or_else(|| item.uid.clone()),
            outcome,
            action: self.turn(at).action().filter(|_| outcome == Outcome::Failed),
            why,
            dry_run: self.session.settings.is_dry_run(),
        }));
    }

    pub(super) fn conclude_success(&self, at: usize) {
        self.conclude(at, self.turn(at).action().unwrap_or(Outcome::Ready), self.states[at].remark.take());
    }

    pub(super) fn conclude_refusal(&self, at: usize, failure: &Failure) {
        self.conclude_failed(at, failure, std::iter::empty());
    }

    /// Gives each item that the plan refuses its error.
    pub(in crate::execute) fn conclude_refusals(&self) {
        for (at, entry) in self.entries.iter().enumerate() {
            if let Some(failure) = entry.refusal() {
                self.conclude_refusal(at, failure);
            }
        }
    }

    /// For a phase that does not start.
    pub(in crate::execute) fn skip_all(&self, why: &Why) {
        (0..self.items.len()).for_each(|at| self.conclude(at, Outcome::Skipped, Some(why.clone())));
    }

    /// An item has been refused, and so the `dependents` never get their turn.
    pub(super) fn conclude_failed(&self, at: usize, failure: &Failure, dependents: impl Iterator<Item = usize>) {
        self.session.failed.set(true);
        let held: BTreeSet<usize> = dependents.filter(|&other| other != at).collect();
        // It was not touched, and preflight has said once why nothing is deleted.
        if failure.why.reason == Reason::PreflightFailed {
            self.conclude_cut_short(at, failure.why.clone());
        } else {
            let count = held.iter().filter(|&&other| self.awaits_result(other)).count();
            self.session.events.error(self.word(&[at], "", &failure.why, count, failure.advice.as_deref()));
            self.conclude(at, Outcome::Failed, Some(failure.why.clone()));
        }
        let why = Why::new(Reason::DependencyFailed, format!("it needs {}, which failed", self.id(at)));
        held.into_iter().for_each(|other| self.conclude_cut_short(other, why.clone()));
    }

    fn awaits_result(&self, at: usize) -> bool {
        self.items[at].reported && !self.states[at].has_result.get()
    }

    /// An error: the objects at fault and why, where they are from, how many wait for them, and what to do.
    fn word(&self, culprits: &[usize], state: &str, why: &Why, held: usize, details: Option<&str>) -> String {
        let (verb, holds) = if culprits.len() == 1 { ("is", "it holds") } else { ("are", "they hold") };
        let state = if state.is_empty() { String::new() } else { format!(" {verb} {state}") };
        let (mut text, origin) = match *culprits {
            [at] => (format!("{}{state}: {}", self.id(at), why.message), place(&self.items[at], &why.message)),
            _ => {
                let names = bullets(culprits.iter().map(|&at| self.id(at)));
                (format!("{} objects{state}: {}{names}", culprits.len(), why.message), None)
            }
        };
        let held = (held > 0).then(|| format!("{holds} up {held} other object{}", if held == 1 { "" } else { "s" }));
        let context = Vec::from_iter(origin.map(|origin| format!("from {origin}")).into_iter().chain(held)).join("; ");
        for part in [context.as_str(), details.unwrap_or_default()].into_iter().filter(|part| !part.is_empty()) {
            text.extend(["\n", part]);
        }
        text
    }

    /// `skipped` promises that the object was not touched.
    fn conclude_cut_short(&self, at: usize, why: Why) {
        self.conclude(at, if self.turn(at).action().is_some() { Outcome::Failed } else { Outcome::Skipped }, Some(why));
    }

    /// The items whose steps were under way when the run stopped, each with why.
    fn unfinished(&self, open: &OpenSteps, findings: &HashMap<ObjectId, Finding>) -> BTreeMap<usize, Unfinished> {
        let mut all = BTreeMap::new();
        for (step, failure) in open.iter().map(|(&step, failure)| (&self.order.graph.steps[step], failure)) {
            let Some(at) = step.item() else { continue };
            let finding = findings.get(&self.id(at));
            let hopeless = failure.as_ref().filter(|failure| failure.severity == Severity::Hopeless);
            let own = failure
                .as_ref()
                .map(|failure| failure.why.clone())
                .or_else(|| self.session.events.current_wait(&self.id(at)));
            let (why, details) = match (hopeless.map(|failure| explained(failure, finding)), finding, own) {
                (Some(failure), ..) => (failure.why, failure.advice),
                (_, Some(finding), _) => (finding.why.clone(), Some(details(finding))),
                (.., Some(why)) => (why, None),
                _ => continue,
            };
            let (state, is_bystander) = match step {
                Step::Apply(_) => ("not applied", true),
                Step::Delete(_) | Step::AwaitGone(_) | Step::RemoveHook(_) => {
                    ("not gone", self.items[at].id.is_namespace_or_crd())
                }
                _ => ("not ready", !(runs_pods(&self.items[at].id) || self.items[at].id.is_claim())),
            };
            let cause = finding.map(|finding| finding.why.clone());
            let this = Unfinished { why, cause, details, state, is_bystander, is_hopeless: hopeless.is_some() };
            if this.is_hopeless || !all.contains_key(&at) {
                all.insert(at, this);
            }
        }
        all
    }

    /// Sorts the unfinished items by root cause, and counts what each cause holds up.
    fn root_causes<'u>(
        &self,
        unfinished: &'u BTreeMap<usize, Unfinished>,
        blockers: &[Option<usize>],
    ) -> Vec<Root<'u>> {
        // A Service or a custom resource answers for the workload behind it, unless it has a cause of its own.
        let root_of = |at: usize| {
            let own = unfinished.get(&at)?;
            let behind = self
                .order
                .relations
                .get(at)
                .into_iter()
                .flat_map(|relations| relations.backends.iter().chain(relations.operators.iter()));
            let shares_cause = |other: &&Unfinished| match &own.cause {
                Some(_) => own.cause == other.cause,
                None => !own.is_hopeless && !self.items[at].resource.is_custom(),
            };
            Some(
                behind
                    .filter(|&&other| runs_pods(&self.items[other].id))
                    .filter_map(|other| unfinished.get(other))
                    .find(shares_cause)
                    .unwrap_or(own),
            )
        };
        let mut roots: BTreeMap<&Why, Root<'u>> = BTreeMap::new();
        let mut why_of = HashMap::new();
        for (&at, own) in unfinished {
            let Some(first) = root_of(at) else { continue };
            let root =
                roots.entry(&first.why).or_insert(Root { first, culprits: Vec::new(), held: 0, is_hopeless: false });
            root.is_hopeless |= own.is_hopeless;
            why_of.insert(at, &first.why);
            if std::ptr::eq(own, first) { root.culprits.push(at) } else { root.held += 1 }
        }
        let steps = &self.order.graph.steps;
        let mut counted: HashSet<usize> = unfinished.keys().copied().collect();
        for (step, blocker) in steps.iter().zip(blockers) {
            let root = blocker.and_then(|blocker| roots.get_mut(why_of.get(&steps[blocker].item()?)?));
            if let Some((at, root)) = step.item().zip(root) {
                root.held += usize::from(self.awaits_result(at) && counted.insert(at));
            }
        }
        let mut roots = Vec::from_iter(roots.into_values());
        for root in &mut roots {
            if root.culprits.iter().any(|at| !unfinished[at].is_bystander) {
                root.held += root.culprits.extract_if(.., |at| unfinished[&*at].is_bystander).count();
            }
            root.first = root.culprits.first().map_or(root.first, |at| &unfinished[at]);
        }
        roots.sort_by_key(|root| (!root.is_hopeless, root.first.is_bystander, Reverse(root.held)));
        roots
    }

    pub(super) fn conclude_unfinished(
        &self,
        open: &OpenSteps,
        scheduler: &Scheduler,
        findings: &HashMap<ObjectId, Finding>,
    ) {
        let (session, steps, blockers) = (self.session, &self.order.graph.steps, scheduler.blockers());
        let unfinished = self.unfinished(open, findings);
        let (hopeless, waits): (Vec<_>, Vec<_>) =
            self.root_causes(&unfinished, &blockers).into_iter().partition(|root| root.is_hopeless);
        let word = |root: &Root<'_>, state: &str| {
            self.word(&root.culprits, state, &root.first.why, root.held, root.first.details.as_deref())
        };
        for root in &hopeless {
            session.failed.set(true);
            session.events.error(word(root, ""));
        }
        unfinished.iter().for_each(|(&at, own)| self.conclude(at, Outcome::Failed, Some(own.why.clone())));
        if self.states.iter().all(|state| state.has_result.get())
            && waits.is_empty()
            && open.values().all(Option::is_some)
        {
            return;
        }

        let (reason, heading) = match session.stop.cause() {
            Some(Cause::Signal(_)) => (Reason::Interrupted, "interrupted".into()),
            Some(Cause::Failure) => (Reason::Aborted, "stopped after a failure".into()),
            Some(Cause::Deadline) => {
                let ending = session.stopped();
                (if ending.exit == Exit::Failed { &*session.failed } else { &session.timed_out }).set(true);
                if ending.exit == Exit::Failed || waits.is_empty() {
                    session.events.error(&ending.message);
                }
                (Reason::Timeout, ending.message)
            }
            None => {
                session.timed_out.set(true);
                (Reason::Timeout, "not done yet".into())
            }
        };
        for root in &waits {
            match reason {
                Reason::Aborted => session.events.note(format!("no longer waiting for {}", word(root, ""))),
                _ => session.events.error(word(root, root.first.state)),
            }
        }
        for (step, blocker) in steps.iter().zip(blockers) {
            let Some(at) = step.item() else { continue };
            match (blocker, step) {
                (_, Step::RemoveHook(_)) => {}
                (Some(blocker), _) => {
                    let goal = describe::goal(self.items, &steps[blocker]);
                    self.conclude_cut_short(at, Why::new(Reason::DependencyFailed, format!("it waits until {goal}")));
                }
                (None, _) if reason == Reason::Timeout => {
                    self.conclude(at, Outcome::Failed, Some(Why::new(reason.clone(), &heading)))
                }
                (None, _) => self.conclude_cut_short(at, Why::new(reason.clone(), &heading)),
            }
        }
    }
}

fn runs_pods(id: &ObjectId) -> bool {
    id.is_pod() || owns_pods(id)
}

/// A failure, with what lies behind it.
fn explained(failure: &Failure, finding: Option<&Finding>) -> Failure {
    let mut failure = failure.clone();
    let Some(finding) = finding else { return failure };
    if finding.why.reason == failure.why.reason || finding.why.message.contains(&failure.why.message) {
        failure.why = finding.why.clone();
    } else {
        failure.why.message = format!("{}; {}", failure.why.message.trim_end_matches('.'), finding.why.message);
    }
    let advice: Vec<String> = [details(finding)].into_iter().chain(failure.advice).collect();
    Failure { advice: Some(advice.join("\n")), ..failure }
}

fn details(finding: &Finding) -> String {
    let logs = finding.logs.iter().map(|line| format!("| {line}"));
    logs.chain(finding.next.iter().map(|command| format!("next: {command}"))).collect::<Vec<String>>().join("\n")
}

/// The line of the field that a message of the server's is about, or else the object's first line.
fn place(item: &Item, message: &str) -> Option<Origin> {
    let origin = item.origin.as_ref()?;
    let is_path = |word: &&str| {
        ["spec", "metadata", "data", "rules", "webhooks"]
            .iter()
            .any(|root| word.starts_with(root) && word.contains('.'))
    };
    let mut words = message.split_whitespace().map(|word| word.trim_matches(['"', ':', ',']));
    let Some(field) = words.find(|word| word.starts_with('.') || is_path(word)) else { return Some(origin.clone()) };
    // `containers[0]` has an index; `containers[name="web"]` is searched.
    let path: Vec<&str> = field.split(['.', '[', ']']).filter(|part| !part.is_empty() && !part.contains('=')).collect();
    Some(origin.at(&path))
}
