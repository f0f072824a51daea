//! Looks at the former members of a set or a release: once for the plan, and again when their turn has come.

use std::collections::{HashMap, HashSet};

use crate::cluster::store::{observe, read_all};
use crate::inventory::lookup::live_members;
use crate::inventory::set::{ListedRelease, Member, Set};
use crate::model::error::{Fatal, Why};
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::lifecycle::Lifecycle;
use crate::model::object::ObjectId;
use crate::model::selector::Selector;
use crate::model::text::bullets;
use crate::model::workload::serves;
use crate::plan::Log;
use crate::plan::release::{Uninstall, is_still_its};
use crate::removal::in_use::{Holders, Rollout, UserSearch};
use crate::removal::{Deletion, Readings, Survey};
use crate::rules::deletion::Intent;
use crate::session::Session;
use crate::source::lookup::distinct;

#[derive(Clone)]
pub enum Whose {
    /// With the releases that the input has dropped.
    Set(Part, Vec<Uninstall>),
    /// With what its records name and its chart no longer has.
    Release(ObjectId, Vec<Item>),
}

/// The members of a set that a run is about.
#[derive(Clone, Default)]
pub struct Part {
    pub selector: Option<Selector>,
    /// The names of the stages that have applied them.
    pub stages: Option<Vec<String>>,
}

impl Part {
    pub fn is_whole(&self) -> bool {
        self.selector.is_none() && self.stages.is_none()
    }

    /// Goes by the stage alone, since only the live object has the labels.
    pub fn may_have(&self, member: &Member) -> bool {
        self.stages.as_ref().is_none_or(|names| member.stage.as_ref().is_some_and(|stage| names.contains(stage)))
    }
}

pub struct Formers<'a> {
    pub session: &'a Session,
    pub set: Option<&'a Set>,
    pub whose: Whose,
    pub lifecycle: Lifecycle,
    /// Everything that the input names, applied or not.
    pub listed: HashMap<ObjectId, Item>,
}

impl Whose {
    pub fn dropped(&self) -> &[Uninstall] {
        if let Self::Set(_, dropped) = self { dropped } else { &[] }
    }
}

impl Formers<'_> {
    /// Whether the set's record lists anything that the input does not.
    pub fn may_exist(&self) -> bool {
        let is_meant = |member: &Member| !matches!(&self.whose, Whose::Set(part, _) if !part.may_have(member));
        let has_formers = |set: &Set| {
            !set.members.prefixes().is_empty()
                || set.members.all().iter().any(|(id, member)| is_meant(member) && !self.listed.contains_key(id))
        };
        !self.whose.dropped().is_empty() || self.set.is_some_and(has_formers)
    }

    /// The one answer to "who are the former members?".
    pub async fn read(&self) -> Result<Vec<Item>, Fatal> {
        let formers = match (&self.whose, self.set) {
            (Whose::Set(part, dropped), Some(set)) => {
                let objects = dropped.iter().flat_map(|release| release.objects.items.iter().chain(&release.leftovers));
                [self.of_set(set, part).await?, self.of_releases(objects.collect()).await?].concat()
            }
            (Whose::Release(_, named), _) => self.of_releases(named.iter().collect()).await?,
            (Whose::Set(..), None) => Vec::new(),
        };
        Ok(distinct(formers.into_iter().map(|item| Item { role: Role::Remove, ..item }).collect()))
    }

    /// Those that no longer exist are forgotten.
    async fn of_set(&self, set: &Set, part: &Part) -> Result<Vec<Item>, Fatal> {
        let (mut formers, absent) = live_members(self.session, set, |id| {
            !self.listed.contains_key(id) && set.members.get(id).is_none_or(|member| part.may_have(&member))
        })
        .await?;
        let listed = self.uids_under_other_groups(&formers).await?;
        for item in absent.into_iter().chain(formers.extract_if(.., |item| listed.contains(item.body.uid()))) {
            set.members.forget(&item.id);
        }
        formers.retain(|item| {
            part.selector.as_ref().is_none_or(|selector| selector.matches(item.body.at("metadata.labels")))
        });
        Ok(formers)
    }

    async fn of_releases(&self, mut named: Vec<&Item>) -> Result<Vec<Item>, Fatal> {
        named.retain(|item| !self.listed.contains_key(&item.id));
        let lives = read_all(&observe(&self.session.api, named.iter().copied()), named.iter().copied(), false).await?;
        let own = named
            .iter()
            .zip(lives)
            .filter_map(|(item, live)| Some(item.as_live(live.filter(|live| is_still_its(item, live))?)));
        let mut formers = Vec::from_iter(own);
        let listed = self.uids_under_other_groups(&formers).await?;
        formers.retain(|item| !listed.contains(item.body.uid()));
        Ok(formers)
    }

    /// Two groups can serve one object, and the input may have moved it from one to the other.
    async fn uids_under_other_groups(&self, formers: &[Item]) -> Result<HashSet<String>, Why> {
        let names: HashSet<_> = formers.iter().map(|item| (&item.id.namespace, &item.id.name)).collect();
        let namesakes = || self.listed.values().filter(|item| names.contains(&(&item.id.namespace, &item.id.name)));
        let lives = read_all(&observe(&self.session.api, namesakes()), namesakes(), true).await?;
        Ok(lives.iter().flatten().map(|live| live.uid().to_owned()).collect())
    }

    /// Sorts `formers` into those that may go and those that stay. `spared` are known to stay, and `gone` will have gone by then.
    pub async fn survey(
        &self,
        formers: Vec<Item>,
        spared: &[(Item, Why)],
        gone: &[Item],
        holders: Holders,
        rollouts: HashMap<ObjectId, Rollout>,
    ) -> Result<Survey, Fatal> {
        let mut deletion = Deletion::new(self.session, Intent::Prune, self.set);
        if formers.is_empty() {
            return Ok(Survey { deletion, ..Survey::default() });
        }
        // A rollback's prune heeds the stricter guards of an undo.
        deletion.intent = if self.lifecycle.restores() { Intent::Undo } else { Intent::Prune };
        let mut members = Vec::from_iter(self.set.iter().flat_map(|set| set.members.all()).map(|(id, _)| id));
        members.extend(self.set.map(|set| set.parent.clone()));
        let release = if let Whose::Release(release, _) = &self.whose { Some(release) } else { None };
        let subject = release.or(members.last()).cloned().unwrap_or_else(|| formers[0].id.clone());
        members.extend(release.cloned());
        deletion.scope.listed.extend(self.whose.dropped().iter().map(|release| release.id().clone()));
        let going: HashSet<_> = formers.iter().chain(gone).map(|item| &item.id).collect();
        deletion.scope.staying.extend(members.iter().filter(|id| !going.contains(id)).cloned());
        deletion.scope.listed.extend(gone.iter().map(|item| item.id.clone()));
        self.listed.values().filter(|item| !item.marks.ignored).for_each(|item| deletion.scope.keep(item));
        spared.iter().for_each(|(item, _)| deletion.scope.keep(item));
        let mut inspected = Survey::inspect(self.session, &Readings::new(&self.session.api), deletion, formers).await?;
        let search = UserSearch {
            session: self.session,
            staying: self
                .listed
                .values()
                .filter(|item| item.role != Role::Remove)
                .chain(spared.iter().map(|(item, _)| item))
                .collect(),
            subject,
            near: members.iter().chain(self.listed.keys()).map(|id| id.namespace.clone()).collect(),
            gone: gone.iter().map(|item| item.body.uid().to_owned()).collect(),
            holders,
            rollouts,
        };
        let unseen =
            |why: Why| Fatal::failed(format!("nothing was pruned: cannot see what is still in use: {}", why.message));
        search.spare_used(&mut inspected).await.map_err(unseen)?;
        Ok(inspected.finish().await)
    }

    /// A renderer that died half-way gives valid input, and pruning by it would empty the cluster.
    pub fn refuse_to_halve(&self, doomed: &[&Item]) -> Result<(), Fatal> {
        let (Whose::Set(_, dropped), Some(set)) = (&self.whose, self.set) else { return Ok(()) };
        // A release counts as one member.
        let doomed = doomed.iter().filter(|item| item.reported && item.release.is_none()).map(|item| &item.id);
        let installed = dropped.iter().filter(|release| release.release.records.exists());
        let doomed = Vec::from_iter(doomed.chain(installed.map(Uninstall::id)));
        let known = Vec::from_iter(
            set.releases.all().iter().filter(|release| release.leftovers.is_empty()).map(ListedRelease::id),
        );
        let joining =
            self.listed.values().filter_map(|item| item.release.as_deref()).filter(|release| !known.contains(release));
        let joining = HashSet::<&ObjectId>::from_iter(joining).len();
        let members: HashMap<_, _> = set.members.all().into_iter().collect();
        // What the input adds is not part of the set so far, even if a failed attempt has recorded it.
        let before =
            members.iter().filter(|(id, member)| !(member.new && self.listed.contains_key(id))).count() + known.len();
        let unrecorded = self.listed.values().filter(|item| item.can_join() && !members.contains_key(&item.id));
        let after = (members.len() + unrecorded.count() + known.len() + joining).saturating_sub(doomed.len());
        if doomed.is_empty() || after * 2 >= before {
            return Ok(());
        }
        Err(Fatal::failed(format!(
            "nothing was pruned: it would leave {after} of the set's {before} members, less than half. The input lacks:{}\n\
             If the input is complete, run again with --yes.",
            bullets(doomed)
        )))
    }

    /// A paused workload with no ready Pod is idle, and cannot stand in for what would be pruned.
    pub async fn paused_workload(&self) -> Result<Option<&ObjectId>, Fatal> {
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
}

/// What is new to the set and idle has yet to show that it can take over from anything that runs.
pub fn refuse_idle_successors(
    set: Option<&Set>,
    log: &Log,
    idle: &[(ObjectId, Why)],
    doomed: &[Item],
) -> Result<(), Fatal> {
    let created = Vec::from_iter(
        log.writes()
            .filter(|change| change.item.release.is_some() && change.is_creation())
            .map(|change| change.item.id),
    );
    let is_new = |id: &ObjectId| {
        !id.is_job()
            && (created.contains(id) || set.and_then(|set| set.members.get(id)).is_some_and(|member| member.new))
    };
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
