//! Who made a revision, and from what.

use std::time::Duration;

use serde_json::json;

use crate::cluster::{Api, Request};
use crate::model::catalog::Resource;
use crate::model::json::Json;

/// GitHub Actions, GitLab, Azure Pipelines, CircleCI, Bitbucket, Buildkite, Drone and Woodpecker, Travis, CodeBuild,
/// TeamCity and Jenkins.
const COMMIT_VARIABLES: [&str; 11] = [
    "GITHUB_SHA",
    "CI_COMMIT_SHA",
    "BUILD_SOURCEVERSION",
    "CIRCLE_SHA1",
    "BITBUCKET_COMMIT",
    "BUILDKITE_COMMIT",
    "DRONE_COMMIT_SHA",
    "TRAVIS_COMMIT",
    "CODEBUILD_RESOLVED_SOURCE_VERSION",
    "BUILD_VCS_NUMBER",
    "GIT_COMMIT",
];

/// Some of them may hold a branch or `HEAD` instead.
pub fn commit() -> Option<String> {
    let is_hash =
        |value: &String| (7..=64).contains(&value.len()) && value.bytes().all(|digit| digit.is_ascii_hexdigit());
    COMMIT_VARIABLES.into_iter().find_map(|name| std::env::var(name).ok().filter(is_hash))
}

/// The user as the server knows them, if it says.
pub async fn user(api: &Api) -> Option<String> {
    let reviews = Resource {
        group: "authentication.k8s.io".into(),
        version: "v1".into(),
        kind: "SelfSubjectReview".into(),
        plural: "selfsubjectreviews".into(),
        namespaced: false,
    };
    let question = json!({"apiVersion": reviews.api_version(), "kind": reviews.kind});
    let request = Request::create(&reviews, &reviews.id("", "self"), &question, "kubectl-lifecycle");
    let answer = api.json(&request.urgent().patience(Some(Duration::from_secs(1)))).await.ok()?;
    answer.at("status.userInfo.username").as_str().map(str::to_owned)
}
