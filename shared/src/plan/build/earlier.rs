//! What the phases before a stage will have done.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use crate::helm::Sight;
use crate::model::catalog::Resource;
use crate::model::item::{Item, Role};
use crate::model::object::ObjectId;
use crate::plan::{Phase, When};
use crate::rules::cure;
use crate::source::desired::Label;

#[derive(Clone, Default)]
pub(super) struct Earlier {
    pub written: HashSet<ObjectId>,
    /// The CRDs among them.
    pub crds: HashMap<ObjectId, Item>,
    /// The kinds and versions that those add.
    pub kinds: Vec<Rc<Resource>>,
    /// An object of the input will have changed.
    pub has_changes: bool,
    /// Something will have run that may make or change any object.
    pub may_do_anything: bool,
    /// The name of a stage of which nothing is known yet.
    pub unknown: Option<String>,
    pub has_deferred: bool,
}

impl Earlier {
    /// This, and what the stages that `label` follows will have done. Each of `stages` includes its own forerunners.
    pub fn followed_by(&self, label: &Label, stages: &[(Label, Self)]) -> Self {
        let (mut all, mut included) = (self.clone(), BTreeSet::<usize>::new());
        for (other, stage) in stages.iter().rev().filter(|(other, _)| label.after.contains(&other.index)) {
            if !included.contains(&other.index) {
                all.absorb(stage);
                included.extend(&other.after);
            }
        }
        all
    }

    /// Takes in what another stage that goes first will have done.
    pub fn absorb(&mut self, other: &Self) {
        self.written.extend(other.written.iter().cloned());
        self.crds.extend(other.crds.clone());
        let new = Vec::from_iter(other.kinds.iter().filter(|kind| !self.kinds.contains(kind)).cloned());
        self.kinds.extend(new);
        self.has_changes |= other.has_changes;
        self.may_do_anything |= other.may_do_anything;
        self.has_deferred |= other.has_deferred;
        self.unknown = self.unknown.take().or_else(|| other.unknown.clone());
    }

    pub fn note(&mut self, phases: &[Phase]) {
        let all_steps =
            phases.iter().filter(|phase| phase.when == When::Succeeded).filter_map(|phase| phase.work.steps());
        for (item, entry) in all_steps.flat_map(|steps| steps.entries()) {
            if item.role != Role::Apply || !(entry.writes() || item.is_hook()) {
                continue;
            }
            self.written.insert(item.id.clone());
            // Helm too renders a chart before it makes the release's namespace.
            self.has_changes |= item.origin.is_some();
            let is_new_operator = entry.before.is_none() && (item.resource.is_custom() || cure::has_account(item));
            self.may_do_anything |= cure::acts_on_the_cluster(item) || is_new_operator || item.id.kind == "APIService";
            if item.id.is_crd() {
                let served = Vec::from_iter(entry.before.iter().flat_map(|live| Resource::defined_by(live)));
                self.kinds.extend(Resource::defined_by(&item.body).filter(|kind| !served.contains(kind)).map(Rc::new));
                self.crds.insert(item.id.clone(), item.clone());
            }
        }
    }

    /// Whether a chart may render otherwise once all this has happened.
    pub fn changes(&self, sight: &Sight) -> bool {
        let adds_kinds = self.may_do_anything || !self.kinds.is_empty();
        (sight.objects && (self.has_changes || adds_kinds)) || (sight.kinds && adds_kinds)
    }
}
