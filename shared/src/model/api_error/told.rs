//! A refusal as we tell it, without the server's account of its own steps.

use std::fmt;

use super::ApiError;

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.code == 401 {
            return write!(f, "the cluster does not accept our credentials ({})", self.message);
        }
        if self.code != 422 || self.causes.is_empty() || self.causes.iter().any(|cause| cause.field.is_empty()) {
            return f.write_str(without_preamble(&self.message));
        }
        let lines = self.causes.iter().map(|cause| match cause.field.as_str() {
            "[]" | "<nil>" => without_dump(&cause.message).to_owned(),
            field => format!("{field}: {}", without_dump(&cause.message)),
        });
        f.write_str(&lines.collect::<Vec<String>>().join("; "))
    }
}

/// For a misspelt field or a bad value, the server first says at length which of its own steps failed.
fn without_preamble(message: &str) -> &str {
    let cause = if message.starts_with("failed to create typed patch object") {
        message.split_once("): ")
    } else if message.starts_with("failed to convert new object") {
        message.rsplit_once(", Kind=").and_then(|(_, rest)| rest.split_once(": "))
    } else {
        None
    };
    cause.map_or(message, |(_, cause)| cause)
}

/// The server quotes a whole refused value, such as a Pod template, before its reason.
fn without_dump(message: &str) -> &str {
    match message.rsplit_once("}: ") {
        Some((dump, reason)) if dump.len() > 120 && dump.starts_with("Invalid value") => reason,
        // A refused Pod update ends with a diff of the whole spec.
        _ => message.lines().next().unwrap_or_default(),
    }
}
