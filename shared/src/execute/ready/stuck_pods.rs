//! Deletes the Pods that keep a StatefulSet from ever reaching its template.

use std::collections::HashSet;
use std::convert::Infallible;
use std::future::pending;
use std::rc::Rc;

use serde_json::Value;

use crate::cluster::store::{Blocked, View};
use crate::cluster::{DeleteOptions, Request};
use crate::execute::Engine;
use crate::model::catalog::built_in;
use crate::model::error::Why;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::marks::Recreate;
use crate::model::ownership;
use crate::model::reason::Reason;
use crate::rules::deletion::{Facts, Intent};
use crate::rules::restore::is_stuck;

impl Engine<'_> {
    /// Runs beside the wait for an item's readiness.
    pub(super) async fn delete_stuck_pods(&self, at: usize) -> Infallible {
        let item = &self.items[at];
        let may_delete = self.session.settings.restores || self.change.recreate != Recreate::Never;
        let mut tried = HashSet::new();
        while may_delete
            && item.id.is_stateful_set()
            && let Ok(pod) = self.store.until(|view| self.stuck_pod(view, at, &tried), |_| Ok(())).await
        {
            tried.insert(pod.uid().to_owned());
            let pod = Item::of_live(built_in("Pod"), pod);
            let why = format!("it is not ready, and has a template that {} has given up", item.id.short());
            match Box::pin(self.delete_pod(&pod)).await {
                Ok(()) => self.session.events.note(format!("deleted {}: {why}", pod.id)),
                Err(refusal) => {
                    self.session.events.warn(format!("cannot delete {} ({why}): {}", pod.id, refusal.message))
                }
            }
        }
        pending().await
    }

    fn stuck_pod(&self, view: &View<'_>, at: usize, tried: &HashSet<String>) -> Result<Rc<Value>, Blocked> {
        let Item { resource, id, .. } = &self.items[at];
        let none = || Blocked::waiting(Reason::Progressing, "none of its Pods is stuck");
        let is_ours = |set: &Rc<Value>| {
            self.fence(at).is_some_and(|it| it.uid == set.uid() && it.generation == set.number("metadata.generation"))
        };
        let set = view.object(resource, id)?.filter(is_ours).ok_or_else(none)?;
        let pods = view.all(&built_in("Pod"), &id.namespace)?.related(&ownership::link(&id.kind, &id.name));
        pods.into_iter().find(|pod| !tried.contains(pod.uid()) && is_stuck(pod, &set)).ok_or_else(none)
    }

    async fn delete_pod(&self, pod: &Item) -> Result<(), Why> {
        let (judgement, _) = self.change.inspector.judge(Intent::Undo, pod, Facts::default()).await?;
        let permit = judgement.map_err(|objection| objection.why)?;
        self.before_change().await?;
        match self.session.api.send(&Request::delete(&permit, DeleteOptions::default())).await {
            Err(error) if !error.is_absent() && !error.is_about_another_uid() => Err(error.why()),
            _ => Ok(()),
        }
    }
}
