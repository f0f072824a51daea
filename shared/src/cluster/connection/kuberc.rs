//! Which credential plugins the user's kuberc allows.

use std::path::Path;

use serde_json::Value;

use super::kubeconfig::read_yaml;
use super::system::find_program;
use crate::model::json::Json;

/// A policy that cannot be understood allows nothing.
pub fn check_plugin(kuberc: &Path, command: &str) -> Result<(), String> {
    let (preferences, _) =
        read_yaml(kuberc).map_err(|cause| format!("cannot read the kuberc {}: {cause}", kuberc.display()))?;
    allows(&preferences, command)
        .map_err(|cause| format!("{} does not allow the credential plugin {command}: {cause}", kuberc.display()))
}

fn allows(preferences: &Value, command: &str) -> Result<(), &'static str> {
    let allowed = preferences.items("credentialPluginAllowlist");
    let is_command =
        |name: &str| name == command || find_program(name).is_some_and(|found| Some(found) == find_program(command));
    // kubectl 1.35 calls the field `name`.
    let is_listed =
        |entry: &Value| ["command", "name"].iter().filter_map(|field| entry[field].as_str()).any(is_command);
    match preferences["credentialPluginPolicy"].as_str() {
        Some("Allowlist") if allowed.iter().any(is_listed) => Ok(()),
        Some("Allowlist") => Err("it is not in credentialPluginAllowlist"),
        Some("DenyAll") => Err("credentialPluginPolicy is DenyAll"),
        _ if preferences.has("credentialPluginAllowlist") => {
            Err("an allowlist needs credentialPluginPolicy: Allowlist")
        }
        Some("" | "AllowAll") => Ok(()),
        None if !preferences.has("credentialPluginPolicy") => Ok(()),
        _ => Err("credentialPluginPolicy must be AllowAll, DenyAll or Allowlist"),
    }
}
