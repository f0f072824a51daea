//! Objects named without manifests: by type and name, by selector, or by the lines of a pipe.

use std::collections::HashSet;
use std::rc::Rc;

use futures::future::try_join_all;
use serde_json::Value;

use super::resolve::Resolved;
use crate::cluster::Request;
use crate::model::catalog::{self, Resource};
use crate::model::error::Fatal;
use crate::model::item::{Item, Role};
use crate::model::object::ObjectId;
use crate::model::selector::Selector;
use crate::session::Session;
use crate::source::manifest::{PipedLine, Reported};
use crate::source::targets::Targets;

impl Targets {
    pub async fn resolve(&self, session: &Session, selector: Option<&Selector>) -> Result<Vec<Item>, Fatal> {
        let home = &session.api.connection.namespace;
        let mut items = Vec::new();
        match self {
            Self::Named(names) => {
                for (type_name, name) in names {
                    let [resource] = &known_type(session, type_name).await?[..] else {
                        return Err(Fatal::input(format!(
                            "{type_name} stands for several types, so it takes -l or --all, not a name"
                        )));
                    };
                    items.push(Item::named(resource.clone(), resource.id(home, name)));
                }
            }
            Self::Matching { types, all_namespaces } => {
                let resources = try_join_all(types.iter().map(|name| known_type(session, name))).await?.concat();
                let lists = try_join_all(resources.iter().map(async |resource| {
                    let request = Request::list(resource, if *all_namespaces { "" } else { home }).metadata_list();
                    let request = selector
                        .into_iter()
                        .fold(request, |request, it| request.query("labelSelector", it.to_string()));
                    session.api.list(resource, &request).await
                }));
                for (resource, objects) in resources.iter().zip(lists.await?) {
                    items.extend(objects.into_iter().map(|object| Item::of_live(resource.clone(), Rc::new(object))));
                }
            }
        }
        Ok(distinct(items))
    }

    /// The kind of an object that is not in the cluster, if the types and the selector would match it.
    pub async fn would_match(
        &self,
        session: &Session,
        selector: Option<&Selector>,
        id: &ObjectId,
        object: &Value,
    ) -> Result<Option<Rc<Resource>>, Fatal> {
        let Self::Matching { types, all_namespaces } = self else { return Ok(None) };
        let is_here = *all_namespaces || id.namespace.is_empty() || id.namespace == session.api.connection.namespace;
        let is_selected = is_here && selector.is_none_or(|selector| selector.matches(&object["metadata"]["labels"]));
        let resources = try_join_all(types.iter().map(|name| known_type(session, name))).await?.concat();
        Ok(resources
            .into_iter()
            .find(|resource| is_selected && (resource.group.as_str(), resource.kind.as_str()) == id.group_kind()))
    }
}

pub fn distinct(mut items: Vec<Item>) -> Vec<Item> {
    let mut seen: HashSet<ObjectId> = HashSet::new();
    items.retain(|item| seen.insert(item.id.clone()));
    items
}

async fn known_type(session: &Session, name: &str) -> Result<Vec<Rc<Resource>>, Fatal> {
    if let Some(resource) = catalog::stable_by_type_name(name) {
        return Ok(vec![resource]);
    }
    let catalog = session.api.catalog().await?;
    let found = catalog.by_type_name(name);
    let group = name.split_once('.').map_or("", |(_, group)| group);
    // Without a group, the type could be one of any broken APIService's.
    let hint =
        || catalog.broken.keys().next().map(|broken| format!(" (and {broken} cannot be asked)")).unwrap_or_default();
    match catalog.outage(group) {
        _ if !found.is_empty() => Ok(found),
        Some(outage) => Err(Fatal::failed(format!("cannot tell what {name} is: {outage}"))),
        None => Err(Fatal::input(format!("the cluster has no type named {name:?}{}", hint()))),
    }
}

/// The objects that the lines of a pipe name, as far as they report what is `wanted`.
pub async fn from_lines(
    session: &Session,
    lines: &[PipedLine],
    namespace: Option<&str>,
    wanted: Reported,
) -> Result<Resolved, Fatal> {
    let mut resolved = Resolved::default();
    for line in lines.iter().filter(|line| line.reported == wanted || line.reported == Reported::Named) {
        let at_line = |fatal: Fatal| Fatal { message: format!("{}: {}", line.origin, fatal.message), ..fatal };
        let (kind, group) = line.type_name.split_once('.').unwrap_or((&line.type_name, ""));
        let namespace = line.namespace.as_deref().or(namespace);
        // kubectl wrote the line, so the type is no typo: its CRD went in the same command.
        let went_with_crd = || {
            line.reported == Reported::Deleted
                || lines
                    .iter()
                    .any(|line| line.type_name.starts_with("customresourcedefinition") && line.name.ends_with(group))
        };
        let resource = match known_type(session, &line.type_name).await {
            Err(fatal)
                if fatal.exit == crate::model::error::Exit::BadInput
                    && wanted == Reported::Deleted
                    && catalog::is_custom_group(group)
                    && went_with_crd() =>
            {
                session.api.confirm_kind_is_gone(group, kind).await.map_err(|why| at_line(why.into()))?;
                resolved
                    .unserved
                    .push((ObjectId::new(group, kind, namespace.unwrap_or_default(), &line.name), format!("{group}/")));
                continue;
            }
            found => found.map_err(at_line)?.swap_remove(0),
        };
        if resource.namespaced && namespace.is_none() {
            let problem =
                format!("the line for {}/{} does not say its namespace; give it with -n", line.type_name, line.name);
            return Err(at_line(Fatal::input(problem)));
        }
        let id = resource.id(namespace.unwrap_or_default(), &line.name);
        let uid = line.uid.clone().filter(|_| wanted == Reported::Deleted);
        let role = if line.reported == Reported::Deleted { Role::Remove } else { Role::Observe };
        resolved.items.push(Item { uid, role, ..Item::named(resource, id) });
    }
    Ok(Resolved { items: distinct(resolved.items), ..resolved })
}
