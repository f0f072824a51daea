//! The order among stages: what they say that they need, and what their objects show.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::admission::{catches, is_webhook_configuration};
use super::index::Index;
use super::operators::dedicated_writers_of;
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::model::references;
use crate::model::workload::serves;

/// What is known of one stage.
#[derive(Default)]
pub struct Contents {
    pub items: Vec<Item>,
    /// The Namespaces and CRDs that it uses beside those of its items.
    pub uses: Vec<ObjectId>,
}

/// For each stage, the places of all that it follows, directly or not.
#[derive(Clone)]
pub struct StageGraph {
    pub after: Vec<BTreeSet<usize>>,
    /// For each stage, why it follows those that it has not asked to.
    pub reasons: Vec<BTreeMap<usize, String>>,
}

/// One stage had better follow another.
struct Need {
    first: usize,
    then: usize,
    reason: String,
}

/// `stages` in their own order, except that each comes after its `needs`. The error is a cycle, in which each needs the
/// next.
pub fn sort(stages: impl Iterator<Item = usize>, needs: &[Vec<usize>]) -> Result<Vec<usize>, Vec<usize>> {
    let (mut sorted, mut is_placed) = (Vec::new(), vec![false; needs.len()]);
    for stage in stages {
        let mut path = Vec::from_iter((!is_placed[stage]).then_some(stage));
        while let Some(&last) = path.last() {
            match needs[last].iter().find(|&&needed| !is_placed[needed]) {
                Some(needed) if let Some(start) = path.iter().position(|other| other == needed) => {
                    return Err(path.split_off(start));
                }
                Some(&needed) => path.push(needed),
                None => {
                    is_placed[last] = true;
                    sorted.extend(path.pop());
                }
            }
        }
    }
    Ok(sorted)
}

impl StageGraph {
    pub fn new(after: Vec<BTreeSet<usize>>) -> Self {
        Self { reasons: vec![BTreeMap::new(); after.len()], after }
    }

    pub fn is_chain(&self) -> bool {
        self.after.iter().map(BTreeSet::len).sum::<usize>() * 2 == self.after.len() * self.after.len().saturating_sub(1)
    }

    fn are_unordered(&self, one: usize, other: usize) -> bool {
        one != other && !self.after[one].contains(&other) && !self.after[other].contains(&one)
    }

    /// An order that the two stages have already is never overruled.
    fn add(&mut self, need: &Need) {
        if self.are_unordered(need.first, need.then) {
            self.reasons[need.then].insert(need.first, need.reason.clone());
            self.force(need);
        }
    }

    fn force(&mut self, &Need { first, then, .. }: &Need) {
        if self.after[then].contains(&first) {
            return;
        }
        let before = Vec::from_iter(self.after[first].iter().copied().chain([first]));
        for (_, after) in self.after.iter_mut().enumerate().filter(|(at, after)| *at == then || after.contains(&then)) {
            after.extend(&before);
        }
    }

    /// Orders the stages whose objects show that they must be, the most certain needs first.
    pub fn add_evident_needs(&mut self, stages: &[Contents]) {
        let mut holders: HashMap<&ObjectId, Vec<usize>> = HashMap::new();
        for (at, stage) in stages.iter().enumerate() {
            let named = stage.items.iter().filter(|item| !item.has_generated_name());
            named.for_each(|item| holders.entry(&item.id).or_default().push(at));
        }
        let needs = |verb: &str, used: &dyn Fn(&Contents) -> BTreeSet<ObjectId>| {
            let mut needs = Vec::new();
            for (then, stage) in stages.iter().enumerate() {
                for id in used(stage) {
                    let foreign = holders.get(&id).filter(|holders| !holders.contains(&then)).into_iter().flatten();
                    needs.extend(foreign.map(|&first| Need {
                        first,
                        then,
                        reason: format!("it {verb} {}", id.short()),
                    }));
                }
            }
            needs
        };
        let required = needs("uses", &|stage| {
            let own = stage
                .items
                .iter()
                .flat_map(|item| item.namespace_and_crd().chain(item.marks.depends_on.iter().cloned()));
            own.chain(stage.uses.iter().cloned()).collect()
        });
        required.iter().for_each(|need| self.add(need));

        let shared = BTreeMap::from_iter(holders.iter().filter(|(_, holders)| holders.len() > 1));
        for (id, holders) in shared {
            for (place, &then) in holders.iter().enumerate() {
                holders[..place]
                    .iter()
                    .rev()
                    .for_each(|&first| self.add(&Need { first, then, reason: format!("both have {}", id.short()) }));
            }
        }

        // Stages whose Pods need each other's objects become ready only side by side.
        let mut mounted = needs("has Pods that use", &|stage| {
            stage
                .items
                .iter()
                .flat_map(|item| references::of_pods(&item.id, &item.body))
                .map(|reference| reference.target)
                .collect()
        });
        mounted.retain(|need| self.are_unordered(need.first, need.then));
        let mut with_all = self.clone();
        mounted.iter().for_each(|need| with_all.force(need));
        mounted.iter().filter(|need| !with_all.after[need.first].contains(&need.then)).for_each(|need| self.add(need));

        for (first, stage) in stages.iter().enumerate() {
            let index = Index::new(&stage.items, &[Role::Apply, Role::Observe, Role::Remove]);
            for (then, other) in stages.iter().enumerate() {
                let apart = self.are_unordered(first, then) && !with_all.after[first].contains(&then);
                if let Some(reason) = apart.then(|| service_to(&index, &other.items)).flatten() {
                    self.add(&Need { first, then, reason });
                }
            }
        }
    }
}

/// Why `others` need a stage to be running: it has a webhook that judges one of them, or the operator of one.
fn service_to(stage: &Index<'_>, others: &[Item]) -> Option<String> {
    let judges = |gate: &&Item| {
        let judged = || others.iter().filter(|other| !is_webhook_configuration(&other.id));
        gate.body.items("webhooks").iter().any(|webhook| judged().any(|other| catches(stage, webhook, other)))
    };
    if let Some(gate) = stage.items.iter().filter(|item| is_webhook_configuration(&item.id)).find(judges) {
        return Some(format!("{} judges its objects", gate.id.short()));
    }
    let mut seen = HashSet::new();
    let mut custom = others.iter().filter(|other| other.resource.is_custom() && seen.insert(&other.resource));
    custom.find_map(|other| {
        let mut writers = dedicated_writers_of(stage, &other.resource).into_iter().map(|at| &stage.items[at]);
        let operator = writers.find(|item| serves(&item.id, &item.body))?;
        Some(format!("{} acts on its {}", operator.id.short(), other.resource.plural))
    })
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use serde_json::{Value, json};

    use super::*;
    use crate::model::catalog::{Resource, built_in};

    fn item(kind: &'static str, name: &str, body: Value) -> Item {
        let resource = built_in(kind);
        Item { body: Rc::new(body), role: Role::Apply, ..Item::named(resource.clone(), resource.id("shop", name)) }
    }

    fn map(name: &str) -> Item {
        item("ConfigMap", name, json!({}))
    }

    fn workload(name: &str, mounted: &str) -> Item {
        let spec =
            json!({"serviceAccountName": name, "containers": [{}], "volumes": [{"configMap": {"name": mounted}}]});
        item("Deployment", name, json!({"spec": {"template": {"spec": spec}}}))
    }

    fn crd() -> Item {
        let spec = json!({"group": "a.test", "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"}, "versions": [{"name": "v1", "served": true}]});
        item("CustomResourceDefinition", "widgets.a.test", json!({"spec": spec}))
    }

    fn widget() -> Item {
        let resource = Rc::new(Resource::defined_by(&crd().body).next().unwrap());
        Item { role: Role::Apply, ..Item::named(resource.clone(), resource.id("shop", "a")) }
    }

    fn operator(group: &str) -> Vec<Item> {
        let rules = json!({"rules": [{"apiGroups": [group], "resources": ["*"], "verbs": ["*"]}]});
        let binding =
            json!({"roleRef": {"kind": "Role", "name": "op"}, "subjects": [{"kind": "ServiceAccount", "name": "op"}]});
        vec![workload("op", "none"), item("Role", "op", rules), item("RoleBinding", "op", binding)]
    }

    fn webhook(resource: &str) -> Item {
        let rule = json!({"operations": ["CREATE"], "apiGroups": [""], "resources": [resource]});
        item("ValidatingWebhookConfiguration", "gate", json!({"webhooks": [{"rules": [rule]}]}))
    }

    #[test]
    fn a_stage_follows_what_it_is_seen_to_need() {
        let table = [
            ("nothing in common", vec![vec![map("a")], vec![map("b")]], ""),
            ("a Namespace", vec![vec![map("a")], vec![item("Namespace", "shop", json!({}))]], "0>1"),
            ("a CRD", vec![vec![widget()], vec![crd()]], "0>1"),
            ("one object in both", vec![vec![crd(), widget()], vec![crd()]], "1>0"),
            ("a webhook", vec![vec![map("a")], vec![webhook("configmaps")]], "0>1"),
            ("a webhook on Pods", vec![vec![workload("web", "none")], vec![webhook("pods")]], "0>1"),
            ("a webhook on something else", vec![vec![map("a")], vec![webhook("secrets")]], ""),
            ("a webhook's own needs", vec![vec![webhook("configmaps"), workload("gate", "a")], vec![map("a")]], "0>1"),
            ("an operator", vec![vec![widget()], operator("a.test")], "0>1"),
            ("one that may write anything", vec![vec![widget()], operator("*")], ""),
            ("a mount", vec![vec![workload("web", "a")], vec![map("a")]], "0>1"),
            ("mounts both ways", vec![vec![workload("one", "a"), map("b")], vec![workload("two", "b"), map("a")]], ""),
            ("a chain", vec![vec![widget()], vec![crd(), workload("op", "a")], vec![map("a")]], "0>1 0>2 1>2"),
        ];
        for (case, stages, expected) in table {
            let mut graph = StageGraph::new(vec![BTreeSet::new(); stages.len()]);
            graph.add_evident_needs(&Vec::from_iter(
                stages.into_iter().map(|items| Contents { items, uses: Vec::new() }),
            ));
            let needs = graph
                .after
                .iter()
                .enumerate()
                .flat_map(|(then, after)| after.iter().map(move |first| format!("{then}>{first}")));
            assert_eq!(Vec::from_iter(needs).join(" "), expected, "{case}");
        }
    }

    #[test]
    fn a_declared_order_is_never_overruled() {
        let mut graph = StageGraph::new(vec![BTreeSet::new(), [0].into()]);
        graph.add_evident_needs(&[widget(), crd()].map(|item| Contents { items: vec![item], uses: Vec::new() }));
        assert_eq!(graph.after, [BTreeSet::new(), [0].into()]);
    }
}
