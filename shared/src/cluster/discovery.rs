//! Builds the catalog from aggregated discovery, or from the older endpoints. One broken APIService fails neither.

use std::rc::Rc;
use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIResourceList, GroupVersionForDiscovery};
use kube::core::discovery::v2::{ACCEPT_AGGREGATED_DISCOVERY_V2, APIGroupDiscovery};
use serde::Deserialize;
use serde_json::Value;

use super::{Api, Reply, Request};
use crate::model::api_error::ApiError;
use crate::model::catalog::{Catalog, Resource, Served};
use crate::model::object::split_api_version;

/// `/api` or `/apis`, in whichever form the server chose.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Root {
    items: Vec<APIGroupDiscovery>,
    versions: Vec<String>,
    groups: Vec<LegacyGroup>,
}

#[derive(Deserialize)]
struct LegacyGroup {
    versions: Vec<GroupVersionForDiscovery>,
}

pub(super) async fn discover(api: &Api) -> Result<Catalog, ApiError> {
    let fetch = async |path| read_root(&api.send(&Request::raw(path).accept(ACCEPT_AGGREGATED_DISCOVERY_V2)).await?);
    let (core, rest) = tokio::try_join!(fetch("/api"), fetch("/apis"))?;
    let mut catalog = Catalog::default();
    for Root { items, mut versions, groups } in [core, rest] {
        for group in items {
            add_group(&mut catalog, group);
        }
        versions.extend(groups.into_iter().flat_map(|group| group.versions).map(|version| version.group_version));
        add_legacy(api, &mut catalog, &versions).await;
    }
    if catalog.preferred("", "Namespace").is_none() {
        return Err(ApiError::unexpected(format!("{} does not serve the Kubernetes API", api.connection.server)));
    }
    Ok(catalog)
}

/// Go writes an empty list as null, which kube's types refuse: an API with only subresources has such verbs.
fn read_root(reply: &Reply) -> Result<Root, ApiError> {
    reply.parse().or_else(|error| {
        let mut root = reply.parse()?;
        remove_nulls(&mut root);
        serde_json::from_value(root).map_err(|_| error)
    })
}

fn remove_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, value| !value.is_null());
            map.values_mut().for_each(remove_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_nulls),
        _ => {}
    }
}

fn add_group(catalog: &mut Catalog, discovered: APIGroupDiscovery) {
    let group = discovered.metadata.and_then(|metadata| metadata.name).unwrap_or_default();
    for served in discovered.versions {
        let version = served.version.unwrap_or_default();
        if served.freshness.as_deref() == Some("Stale") {
            catalog.broken.insert(format!("{group}/{version}"), "its discovery fails".into());
            continue;
        }
        for entry in served.resources {
            let Some(kind) = entry.response_kind.and_then(|response| response.kind).filter(|kind| !kind.is_empty())
            else {
                continue;
            };
            let (plural, namespaced) =
                (entry.resource.unwrap_or_default(), entry.scope.as_deref() == Some("Namespaced"));
            catalog.served.push(Served {
                resource: Rc::new(Resource {
                    group: group.clone(),
                    version: version.clone(),
                    kind,
                    plural,
                    namespaced,
                }),
                singular: entry.singular_resource.unwrap_or_default(),
                short_names: entry.short_names,
                categories: entry.categories,
                stored: is_stored(&entry.verbs),
            });
        }
    }
}

async fn add_legacy(api: &Api, catalog: &mut Catalog, api_versions: &[String]) {
    let lists = join_all(api_versions.iter().map(async |api_version| {
        let root = if api_version.contains('/') { "apis" } else { "api" };
        let request = Request::raw(format!("/{root}/{api_version}")).patience(Some(Duration::from_secs(1)));
        api.send(&request).await?.parse::<APIResourceList>()
    }));
    for (api_version, list) in api_versions.iter().zip(lists.await) {
        let (group, version) = split_api_version(api_version);
        let entries = list.map(|list| list.resources).unwrap_or_else(|error| {
            catalog.broken.insert(api_version.clone(), error.to_string());
            Vec::new()
        });
        for entry in entries.into_iter().filter(|entry| !entry.name.contains('/') && !entry.kind.is_empty()) {
            let (kind, plural, namespaced) = (entry.kind, entry.name, entry.namespaced);
            catalog.served.push(Served {
                resource: Rc::new(Resource { group: group.into(), version: version.into(), kind, plural, namespaced }),
                singular: entry.singular_name,
                short_names: entry.short_names.unwrap_or_default(),
                categories: entry.categories.unwrap_or_default(),
                stored: is_stored(&entry.verbs),
            });
        }
    }
}

fn is_stored(verbs: &[String]) -> bool {
    ["list", "delete"].iter().all(|needed| verbs.iter().any(|verb| verb == needed))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn null_verbs_do_not_spoil_discovery() {
        let body = r#"{"items": [{"versions": [{"resources": [{"resource": "pods", "verbs": null}]}]}]}"#;
        let root = read_root(&Reply { code: 200, body: body.into(), repeated: false }).unwrap();
        assert_eq!(root.items[0].versions[0].resources[0].resource.as_deref(), Some("pods"));
    }
}
