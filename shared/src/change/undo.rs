//! Decides how to take back what a change did.

use std::collections::HashSet;
use std::rc::Rc;

use serde_json::Value;

use super::in_use::{Holders, UserSearch, can_be_used};
use super::removal::{Removal, Survey};
use super::{Change, observe, read_all};
use crate::model::error::{Fatal, Why};
use crate::model::event::Outcome;
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::marks::{Marks, Recreate};
use crate::model::object::ObjectId;
use crate::model::origin::Origin;
use crate::model::reason::Reason;

use crate::inventory::set::Set;
use crate::rules::deletion::Intent;
use crate::rules::{drift, fields, restore};
use crate::session::Session;

/// What a run did to one object.
#[derive(Clone)]
pub struct Deed {
    pub item: Item,
    /// `None` if the run ended without the answer to its write.
    pub action: Option<Outcome>,
    pub before: Option<Rc<Value>>,
    pub after: Option<Rc<Value>>,
    pub is_autoscaled: bool,
}

enum Remedy {
    Nothing,
    Restore(Value),
    /// All but the replicas.
    RestoreUnscaled(Value),
    Delete(Rc<Value>),
    Leave(Why),
}

impl Deed {
    /// Whether it brought the object into being.
    pub fn is_creation(&self) -> bool {
        self.before.is_none() && matches!(self.action, None | Some(Outcome::Created))
    }

    /// A write without an answer was carried out if the object now has it.
    fn written<'a>(&'a self, live: Option<&'a Value>, manager: &str) -> Option<&'a Value> {
        let is_new = |live: &Value| self.before.as_deref().is_none_or(|old| !fields::is_same_content(old, live));
        let is_ours =
            |live: &&Value| self.item.role == Role::Apply && fields::needs_no_write(&self.item.body, live, manager);
        self.after.as_deref().or(live.filter(is_ours).filter(|live| is_new(live)))
    }

    fn remedy(&self, live: Option<&Rc<Value>>, manager: &str) -> Remedy {
        let (id, now) = (&self.item.id, live.map(|live| &**live));
        let by_another = |what: &str| Remedy::Leave(Why::new(Reason::Overwritten, format!("someone has {what} since")));
        let after = self.written(now, manager);
        match (after, now) {
            (None, _) if self.action.is_none() => return Remedy::Nothing,
            (_, None) if self.is_creation() => return Remedy::Nothing,
            (Some(_), None) => return by_another("deleted it"),
            (None, Some(_)) => return by_another("created it again"),
            (Some(after), Some(now)) if after.uid() != now.uid() => return by_another("replaced it"),
            (Some(after), Some(now)) => {
                let (manifest, before, is_autoscaled) = (&*self.item.body, self.before.as_deref(), self.is_autoscaled);
                if let Some(why) =
                    drift::change_since(&drift::Write { manifest, before, after, manager, is_autoscaled }, now)
                {
                    return Remedy::Leave(why);
                }
            }
            (None, None) => {}
        }
        let Some(before) = self.before.as_deref() else {
            return match live.filter(|_| self.is_creation()) {
                Some(live) => Remedy::Delete(live.clone()),
                None => Remedy::Leave(Why::new(Reason::Unseen, "what it was before the run could not be read")),
            };
        };
        let manifest = match after.filter(|after| after.uid() == before.uid()) {
            Some(after) => fields::earlier_manifest(before, after, manager),
            None => fields::for_rerun(id, before),
        };
        if let Some(spared) = now.and_then(|now| restore::sparing_claims(id, &manifest, now)) {
            return Remedy::RestoreUnscaled(spared);
        }
        restore::objection(id, &fields::for_rerun(id, before), now).map_or(Remedy::Restore(manifest), Remedy::Leave)
    }
}

/// The way back from one change: `first` goes, then `restore` is put back, and once that is ready `last` goes.
#[derive(Default)]
pub struct Undo {
    pub first: Vec<Item>,
    pub restore: Vec<Item>,
    pub last: Vec<Item>,
    /// Each holds its live object, if it has one.
    pub left: Vec<(Item, Why)>,
    /// Those of `restore` that the run took into its set.
    pub adopted: Vec<Item>,
}

impl Undo {
    pub async fn decide(session: &Session, deeds: &[Deed], set: Option<&Set>) -> Result<Self, Fatal> {
        let items = || deeds.iter().map(|deed| &deed.item);
        let lives = read_all(&observe(session, items()), items(), false).await?;
        // What was pruned first needs back the name, port or quota that it gave up.
        let pruned: HashSet<_> = items().filter(|it| it.role == Role::Remove).map(|it| it.id.group_kind()).collect();
        // What Pods use can go only once they are put back, and takes no quota from another kind.
        let is_in_the_way =
            |id: &ObjectId| if can_be_used(id) { pruned.contains(&id.group_kind()) } else { !pruned.is_empty() };
        let mut undo = Self::default();
        for (deed, live) in deeds.iter().zip(lives) {
            let (item, live) = (&deed.item, live.filter(|live| !live.is_terminating()));
            let as_live = |live: Rc<Value>| Item {
                is_in_kept_stage: item.is_in_kept_stage,
                ..Item::of_live(item.resource.clone(), live)
            };
            let remedy = deed.remedy(live.as_ref(), &session.settings.manager);
            if matches!(remedy, Remedy::RestoreUnscaled(_)) {
                session.events.warn(format!("{} keeps its replicas: {}", item.id, restore::SCALING_DELETES_CLAIMS));
            }
            match remedy {
                Remedy::Nothing => {}
                Remedy::Leave(why) => undo.left.push((live.map_or_else(|| item.clone(), as_live), why)),
                Remedy::Delete(live) => {
                    let list = if is_in_the_way(&item.id) || restore::governs(&item.id) {
                        &mut undo.first
                    } else {
                        &mut undo.last
                    };
                    list.push(Item { role: Role::Remove, ..as_live(live) });
                }
                Remedy::Restore(manifest) | Remedy::RestoreUnscaled(manifest) => {
                    if live.is_none() && item.id.holds_data() {
                        session.events.warn(format!("{} is created again, without what it held", item.id));
                    }
                    let was_member = |set: &Set| deed.before.as_ref().is_some_and(|it| set.has_marked(it));
                    let restored = to_restore(item, manifest, deed.before.as_deref().unwrap_or(&Value::Null));
                    undo.adopted.extend(set.filter(|set| !was_member(set)).map(|_| restored.clone()));
                    undo.restore.push(restored);
                }
            }
        }
        Ok(undo)
    }
}

fn to_restore(item: &Item, manifest: Value, before: &Value) -> Item {
    let marks = Marks { recreate: Recreate::Never, create_only: false, ..Marks::read_live(before) };
    Item {
        body: Rc::new(manifest),
        origin: Some(Origin::described("the state before this run")),
        marks: Rc::new(marks),
        role: Role::Apply,
        is_in_kept_stage: item.is_in_kept_stage,
        ..Item::named(item.resource.clone(), item.id.clone())
    }
}

/// Deletes what the run made, unless a guard objects, or a Pod or something that is `left` needs it.
pub async fn removal<'a>(
    session: &'a Session,
    made: Vec<Item>,
    left: &[(Item, Why)],
    set: Option<&'a Set>,
) -> Result<Change<'a>, Fatal> {
    let removal = Removal::new(session, Intent::Undo, set);
    left.iter().for_each(|(item, _)| removal.scope.borrow_mut().keep(item));
    let homes = set.into_iter().flat_map(|set| set.members()).map(|(id, _)| id.namespace);
    let search = UserSearch {
        session,
        staying: left.iter().map(|(item, _)| item).collect(),
        subject: made.first().map_or_else(|| ObjectId::of_namespace(""), |item| item.id.clone()),
        near: homes.chain(made.iter().map(|item| item.id.namespace.clone())).collect(),
        holders: Holders::Running,
    };
    let mut inspected = Survey::inspect(session, observe(session, &made), removal, made).await?;
    if let Err(why) = search.spare_used(&mut inspected).await {
        session.events.warn(format!("cannot see what is still in use: {}", why.message));
        let doubted = inspected.at_stake().filter(|item| can_be_used(&item.id));
        inspected.learn_users(doubted.map(|item| (item.id.clone(), "perhaps a Pod".into())).collect());
    }
    Change::of_survey(session, inspected.finish().await, true, set)
}
