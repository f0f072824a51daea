//! What an undo asks of helm.

use std::time::Duration;

use serde_json::Value;

use super::{Helm, Release, arguments, timeout, unless_absent};
use crate::model::json::Json;

impl Helm {
    /// The number of the revision that is deployed, if one is.
    pub async fn deployed_revision(&self, release: &Release, namespace: &str) -> Result<Option<i64>, String> {
        let command = arguments(&["history", "--output=json"], namespace, &[&release.release]);
        let Some(printed) = unless_absent(self.run(&command).await)? else { return Ok(None) };
        let revisions: Vec<Value> =
            serde_json::from_slice(&printed).map_err(|error| format!("helm history: {error}"))?;
        Ok(revisions
            .iter()
            .filter(|revision| revision.text("status") == "deployed")
            .map(|revision| revision.number("revision"))
            .max())
    }

    pub async fn manifest_at(&self, release: &Release, namespace: &str, revision: i64) -> Result<Vec<u8>, String> {
        let revision = format!("--revision={revision}");
        self.run(&arguments(&["get", "manifest", &revision], namespace, &[&release.release])).await
    }

    /// The manifests of the hooks that the newest revision has started, if it came after the revision `since`.
    pub async fn started_hooks(&self, release: &Release, namespace: &str, since: i64) -> Result<Vec<u8>, String> {
        let template = [
            "--template={{if gt .Release.Version ",
            &since.to_string(),
            r#"}}{{range .Release.Hooks}}{{if .LastRun.Phase}}{{printf "---\n%s\n" .Manifest}}{{end}}{{end}}{{end}}"#,
        ];
        let command = arguments(&["get", "all", &template.concat()], namespace, &[&release.release]);
        Ok(unless_absent(self.run(&command).await)?.unwrap_or_default())
    }

    pub async fn roll_back(
        &self,
        release: &Release,
        namespace: &str,
        to: i64,
        time_left: Duration,
    ) -> Result<(), String> {
        let command = arguments(&["rollback", &timeout(time_left)], namespace, &[&release.release, &to.to_string()]);
        self.run(&command).await.map(drop)
    }
}
