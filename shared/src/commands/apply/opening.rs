//! Reads a run's set and takes its lock.

use std::rc::Rc;

use super::Run;
use crate::change::resolve::rough_id;
use crate::change::{Change, namespaces, observe_in};
use crate::cluster::store::Store;
use crate::inventory::set::Set;
use crate::model::error::Fatal;
use crate::model::item::Item;
use crate::model::object::ObjectId;
use crate::source::manifest::Document;

/// Whether it is the Namespace that holds the set's record.
pub(super) fn is_home(document: &Document, set: Option<&Set>) -> bool {
    set.is_some_and(|set| rough_id(document, "") == ObjectId::of_namespace(&set.parent.namespace))
}

impl Run<'_> {
    /// The record lives in a namespace, which may have to be made first.
    pub(super) async fn open_set(&mut self, set: &Rc<Set>, home: Option<Document>) -> Result<(), Fatal> {
        let (session, name) = (self.session, &set.parent.namespace);
        let mut is_implicit = false;
        let mut store = Store::new(session.api.clone());
        let (fault, mut parent) =
            session.attempt(async { Ok(tokio::join!(namespaces::fault(&store, name), set.read())) }).await?;
        if let Some(fault) = fault? {
            // A record in a terminating namespace goes with it.
            set.start_afresh();
            let listed = session.attempt(self.planner.resolver.resolve(home.into_iter().collect())).await?.items.pop();
            let item = match listed {
                Some(item) => Item { marks: Rc::default(), ..item },
                None if self.planner.settings.create_namespace => namespaces::implicit(name, Some(&set.id)),
                None => return Err(namespaces::missing(name, fault, "the set's record")),
            };
            is_implicit = item.origin.is_none();
            self.planner.home = Some(item.id.clone());
            self.carry_out(Change::of(session, vec![item], false, self.planner.set)?, &[]).await?;
            if !self.writes() || !session.is_going_well() {
                return Ok(());
            }
            parent = session.attempt(set.read()).await;
            store = Store::new(session.api.clone());
        }
        if self.rehearsed.is_some() {
            return parent.map(drop);
        }
        let (parent, settings) = (parent?, self.planner.settings);
        // A takeover or a rehearsal would come between the reading and its use.
        let is_next = settings.take_over_helm.is_none() && settings.expect_plan.is_none();
        let read_ahead = self.resolved.as_ref().filter(|_| is_next).map(|resolved| observe_in(store, &resolved.items));
        let is_alone = session.attempt(set.lock(session, parent, true)).await?;
        self.planner.read_ahead = read_ahead.filter(|_| is_alone);
        if is_implicit {
            set.note_created_namespace(name);
        }
        self.is_upgrade = set.members().iter().any(|(_, member)| !member.new);
        Ok(())
    }
}
