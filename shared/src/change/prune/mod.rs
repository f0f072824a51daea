//! Finds a set's former members, and surveys which of them may go.

mod early;

use std::collections::{HashMap, HashSet};

use super::in_use::{Holders, UserSearch};
use super::membership::live_members;
use super::removal::{Removal, Survey};
use super::{observe, read_all};
use crate::inventory::set::Set;
use crate::model::error::{Fatal, Why};
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::loss::Loss;
use crate::model::object::ObjectId;
use crate::model::selector::Selector;
use crate::model::text::bullets;
use crate::model::workload::serves;
use crate::rules::deletion::Intent;
use crate::session::Session;

#[derive(Clone)]
pub struct Pruner<'a> {
    session: &'a Session,
    set: &'a Set,
    selector: Option<&'a Selector>,
    /// Everything that the input names, applied or not.
    pub(super) listed: HashMap<ObjectId, Item>,
    /// The former members that a person has agreed to, if one was asked before the run.
    agreed: HashSet<ObjectId>,
}

impl<'a> Pruner<'a> {
    pub(super) fn new(session: &'a Session, set: &'a Set, selector: Option<&'a Selector>) -> Self {
        Self { session, set, selector, listed: HashMap::new(), agreed: HashSet::new() }
    }

    /// Whether the record lists anything that the input so far does not.
    pub fn may_have_work(&self) -> bool {
        !self.set.prefixes().is_empty() || self.set.members().iter().any(|(id, _)| !self.listed.contains_key(id))
    }

    /// The former members that exist. Those that do not are forgotten.
    async fn former_members(&self) -> Result<Vec<Item>, Fatal> {
        let (mut formers, absent) = live_members(self.session, self.set, |id| !self.listed.contains_key(id)).await?;
        let listed = self.uids_under_other_groups(&formers).await?;
        for item in absent.into_iter().chain(formers.extract_if(.., |item| listed.contains(item.body.uid()))) {
            self.set.forget(&item.id);
        }
        formers.retain(|item| self.selector.is_none_or(|selector| selector.matches(item.body.at("metadata.labels"))));
        Ok(formers.into_iter().map(|item| Item { role: Role::Remove, ..item }).collect())
    }

    /// Two groups can serve one object, and the input may have moved it from one to the other.
    async fn uids_under_other_groups(&self, formers: &[Item]) -> Result<HashSet<String>, Why> {
        let names: HashSet<_> = formers.iter().map(|item| (&item.id.namespace, &item.id.name)).collect();
        let is_namesake = |item: &&Item| names.contains(&(&item.id.namespace, &item.id.name));
        let namesakes = || self.listed.values().filter(is_namesake);
        let lives = read_all(&observe(self.session, namesakes()), namesakes(), true).await?;
        Ok(lives.iter().flatten().map(|live| live.uid().to_owned()).collect())
    }

    /// With `is_settled`, Pods that are stopping are waited for.
    async fn survey(&self, formers: Vec<Item>, is_settled: bool) -> Result<Survey, Fatal> {
        let removal = Removal::new(self.session, Intent::Prune, Some(self.set));
        if !formers.is_empty() {
            let going: HashSet<_> = formers.iter().map(|item| &item.id).collect();
            let members = self.set.members().into_iter().map(|(id, _)| id).filter(|id| !going.contains(id));
            let mut scope = removal.scope.borrow_mut();
            scope.staying.extend(members.chain([self.set.parent.clone()]));
            for item in self.listed.values().filter(|item| !item.marks.ignored) {
                scope.keep(item);
            }
        }
        let mut inspected = Survey::inspect(self.session, observe(self.session, &formers), removal, formers).await?;
        let homes = self.set.members().into_iter().map(|(id, _)| id.namespace);
        let search = UserSearch {
            session: self.session,
            staying: self.listed.values().filter(|item| item.role != Role::Remove).collect(),
            subject: self.set.parent.clone(),
            near: homes.chain([self.set.parent.namespace.clone()]).collect(),
            holders: if is_settled { Holders::Settled } else { Holders::All },
        };
        search.spare_used(&mut inspected).await.map_err(|why| {
            Fatal::failed(format!("nothing was pruned: cannot see what is still in use: {}", why.message))
        })?;
        Ok(inspected.finish().await)
    }

    /// A renderer that died half-way gives valid input, and pruning by it would empty the cluster.
    fn refuse_to_halve(&self, doomed: &[Item]) -> Result<(), Fatal> {
        let doomed: Vec<_> = doomed.iter().filter(|item| item.reported).map(|item| &item.id).collect();
        if doomed.is_empty() || self.session.settings.yes {
            return Ok(());
        }
        let members: HashMap<_, _> = self.set.members().into_iter().collect();
        // What the input adds is not part of the set so far, even if a failed attempt has recorded it.
        let before = members.iter().filter(|(id, member)| !(member.new && self.listed.contains_key(id))).count();
        let is_unrecorded =
            |item: &&Item| item.role == Role::Apply && !item.is_hook() && !members.contains_key(&item.id);
        let after = (members.len() + self.listed.values().filter(is_unrecorded).count()).saturating_sub(doomed.len());
        if after * 2 >= before {
            return Ok(());
        }
        Err(Fatal::failed(format!(
            "nothing was pruned: it would leave {after} of the set's {before} members, less than half. The input lacks:{}\n\
             If the input is complete, run again with --yes.",
            bullets(doomed)
        )))
    }

    /// A paused workload with no ready Pod is idle, and cannot stand in for what would be pruned.
    async fn paused_workload(&self) -> Result<Option<&ObjectId>, Fatal> {
        let is_paused = |item: &&Item| {
            item.id.group == "apps" && item.body.flag("spec.paused") && item.body.at("spec.replicas") != 0
        };
        for item in self.listed.values().filter(|item| item.role != Role::Remove).filter(is_paused) {
            let live = self.session.api.get(&item.resource, &item.id.namespace, &item.id.name).await?;
            if live.is_none_or(|live| live.number("status.readyReplicas") == 0) {
                return Ok(Some(&item.id));
            }
        }
        Ok(None)
    }

    /// The prune at the end of a run.
    pub async fn survey_all(&self, is_settled: bool) -> Result<Survey, Fatal> {
        let survey = self.survey(self.former_members().await?, is_settled).await?;
        self.refuse_to_halve(&survey.doomed)?;
        if !survey.doomed.is_empty()
            && let Some(paused) = self.paused_workload().await?
        {
            return Err(Fatal::failed(format!("nothing was pruned: {paused} is paused and has no ready Pod")));
        }
        Ok(survey)
    }

    /// What is new to the set and idle has yet to show that it can take over from anything that runs.
    pub fn refuse_idle_successors(&self, idle: &[(ObjectId, Why)], doomed: &[Item]) -> Result<(), Fatal> {
        let is_new = |id: &ObjectId| !id.is_job() && self.set.member(id).is_some_and(|member| member.new);
        let running = doomed.iter().find(|item| item.resource.is_custom() || serves(&item.id, &item.body));
        match running.zip(idle.iter().find(|(id, _)| is_new(id))) {
            Some((old, (new, why))) => Err(Fatal::failed(format!(
                "nothing was pruned: {new} may be the successor of {}, and {}",
                old.id.short(),
                why.message
            ))),
            None => Ok(()),
        }
    }

    pub fn note_agreed(&mut self, items: &[&Item]) {
        self.agreed.extend(items.iter().map(|item| item.id.clone()));
    }

    /// The prunes that nobody has agreed to yet, for the question on a terminal.
    pub fn unasked(&self, survey: &Survey) -> Vec<Loss> {
        let unasked = survey.doomed.iter().filter(|item| item.reported && !self.agreed.contains(&item.id));
        unasked.map(|item| survey.removal.loss("prune", item)).collect()
    }
}
