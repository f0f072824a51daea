//! What a person is asked to agree to before anything is deleted.

use std::collections::BTreeMap;

use crate::model::item::Item;
use crate::model::object::ObjectId;
use crate::model::ownership::owns_pods;

/// How many objects of one weight a question names, so that its first line stays on the screen.
const NAMED: usize = 15;

/// In the order of the question.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    /// A set or a Helm release.
    Whole,
    Data,
    Workload,
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loss {
    /// Such as `delete`, `prune`, `replace`, `uninstall` or `roll back`.
    pub verb: &'static str,
    pub kind: String,
    pub subject: String,
    pub weight: Weight,
}

impl Loss {
    /// Judges by the object's kind whether data goes with it.
    pub fn of(verb: &'static str, item: &Item) -> Self {
        Self::of_object(verb, &item.id).with_data(item.id.holds_data())
    }

    pub fn of_object(verb: &'static str, id: &ObjectId) -> Self {
        let weight = if id.is_pod() || owns_pods(id) { Weight::Workload } else { Weight::Other };
        Self { verb, kind: id.kind.clone(), subject: id.to_string(), weight }
    }

    pub fn of_release(name: &str) -> Self {
        let subject = format!("the Helm release {name}");
        Self { verb: "uninstall", kind: "Helm release".into(), subject, weight: Weight::Whole }
    }

    pub fn with_data(self, holds_data: bool) -> Self {
        Self { weight: if holds_data { Weight::Data } else { self.weight }, ..self }
    }

    pub fn because(self, grounds: impl std::fmt::Display) -> Self {
        Self { subject: format!("{}: {grounds}", self.subject), ..self }
    }
}

fn counted<'a>(words: impl Iterator<Item = &'a str>) -> BTreeMap<&'a str, usize> {
    let mut counts = BTreeMap::new();
    words.for_each(|word| *counts.entry(word).or_default() += 1);
    counts
}

fn heading(losses: &[Loss]) -> String {
    let actions = counted(losses.iter().map(|loss| loss.verb)).into_iter().map(|(verb, count)| {
        let noun = match verb {
            "uninstall" => "Helm release",
            "roll back" => "set",
            _ => "object",
        };
        format!("{verb} {count} {noun}{}", if count == 1 { "" } else { "s" })
    });
    let actions = match &Vec::from_iter(actions)[..] {
        [first @ .., last] if !first.is_empty() => format!("{} and {last}", first.join(", ")),
        all => all.concat(),
    };
    match losses.iter().filter(|loss| loss.weight == Weight::Data).count() {
        0 => format!("This will {actions}:"),
        1 => format!("This will {actions}; 1 holds data:"),
        count => format!("This will {actions}; {count} hold data:"),
    }
}

/// The counts, then whatever holds data, then the workloads, then the rest.
pub fn question(losses: &[Loss]) -> String {
    let mut sorted = Vec::from_iter(losses);
    sorted.sort_by_key(|loss| loss.weight);
    let mut lines = vec![heading(losses)];
    let mut unnamed = Vec::new();
    for group in sorted.chunk_by(|a, b| a.weight == b.weight) {
        let room = match group[0].weight {
            Weight::Whole | Weight::Data => usize::MAX,
            Weight::Workload => 2 * NAMED,
            Weight::Other => NAMED.saturating_sub(losses.iter().filter(|loss| loss.weight == Weight::Workload).count()),
        };
        let (named, others) = group.split_at(if group.len() - 1 > room { room } else { group.len() });
        let remark = if group[0].weight == Weight::Data { " (holds data)" } else { "" };
        lines.extend(named.iter().map(|loss| format!("{} {}{remark}", loss.verb, loss.subject)));
        unnamed.extend(others.iter().map(|loss| loss.kind.as_str()));
    }
    if !unnamed.is_empty() {
        let kinds = counted(unnamed.iter().copied());
        let kinds = Vec::from_iter(kinds.iter().map(|(kind, count)| format!("{count} {kind}"))).join(", ");
        lines.push(format!("and {} more, which --dry-run lists: {kinds}", unnamed.len()));
    }
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn data_and_workloads_are_named_ahead_of_the_rest() {
        let loss =
            |group, kind, name: usize| Loss::of_object("delete", &ObjectId::new(group, kind, "", &name.to_string()));
        let settings = (0..20).map(|name| loss("", "ConfigMap", name));
        let last = [loss("apps", "Deployment", 0), loss("", "PersistentVolume", 0).with_data(true)];
        let question = question(&Vec::from_iter(settings.chain(last)));
        let lines = Vec::from_iter(question.lines());
        assert_eq!(
            [lines[0], lines[1], lines[2], lines[17]],
            [
                "This will delete 22 objects; 1 holds data:",
                "delete persistentvolume/0 (holds data)",
                "delete deployment.apps/0",
                "and 6 more, which --dry-run lists: 6 ConfigMap",
            ]
        );
    }
}
