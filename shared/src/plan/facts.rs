//! What is known of the cluster when a plan is built. It is plain data, so that a test can make it up.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use serde_json::Value;

use crate::inventory::set::Member;
use crate::model::catalog::Resource;
use crate::model::error::Why;
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::rules::crds::DeployedChart;

#[derive(Clone, Debug)]
pub enum Observed {
    Live(Rc<Value>),
    Absent,
    /// RBAC hides it.
    Hidden(Why),
    /// It could not be read in time, which is not to say that it is absent.
    Unknown(Why),
}

#[derive(Clone, Default)]
pub struct Facts {
    pub objects: HashMap<ObjectId, Observed>,
    /// The kinds of the objects outside the input that `depends-on` names.
    pub dependencies: HashMap<ObjectId, Rc<Resource>>,
    /// The kinds whose CRD has yet to gain the version that the input uses.
    pub unserved: HashSet<Rc<Resource>>,
    /// The workloads whose replicas are left to an autoscaler.
    pub autoscaled: HashSet<ObjectId>,
    /// The Pods of the namespaces in which a rollback takes configuration back.
    pub pods: Vec<Value>,
    /// The charts of the deployed releases, if a chart would change a CRD.
    pub charts: Vec<DeployedChart>,
    pub set: Option<SetFacts>,
}

#[derive(Clone)]
pub struct SetFacts {
    pub id: String,
    pub parent: ObjectId,
    pub members: HashMap<ObjectId, Member>,
    /// By id, the names of other sets that objects of the input belong to.
    pub rivals: HashMap<String, String>,
}

impl Facts {
    pub fn get(&self, id: &ObjectId) -> &Observed {
        self.objects.get(id).unwrap_or(&Observed::Absent)
    }

    pub fn is_terminating(&self, id: &ObjectId) -> bool {
        matches!(self.get(id), Observed::Live(live) if live.is_terminating())
    }

    /// The object, unless it is on its way out, by itself or with its namespace.
    pub fn live(&self, id: &ObjectId) -> Option<&Rc<Value>> {
        let Observed::Live(live) = self.get(id) else { return None };
        let is_going = live.is_terminating()
            || (!id.namespace.is_empty() && self.is_terminating(&ObjectId::of_namespace(&id.namespace)));
        (!is_going).then_some(live)
    }

    /// Why it is not known whether an object exists.
    pub fn doubt(&self, id: &ObjectId) -> Option<&Why> {
        match self.get(id) {
            Observed::Hidden(why) | Observed::Unknown(why) => Some(why),
            _ => None,
        }
    }

    /// Whether an object is known to be absent or on its way out.
    pub fn lacks(&self, id: &ObjectId) -> bool {
        self.doubt(id).is_none() && self.live(id).is_none()
    }

    /// The one answer to "is this an install?": what an attempt that failed has made does not make it an upgrade.
    pub fn shows_upgrade(&self, id: &ObjectId) -> bool {
        let member = self.set.as_ref().and_then(|set| set.members.get(id));
        self.live(id).is_some() && !member.is_some_and(|member| member.new && !member.adopted)
    }
}
