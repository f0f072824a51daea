//! One health rule, and the verdict that it gives.

use std::sync::OnceLock;

use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::expression::{Expression, Unanswered};
use crate::model::catalog::is_custom_group;
use crate::model::condition::generation;
use crate::model::error::Why;
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::model::reason::Reason;
use crate::rules::readiness::{Readiness, conventions, has_status, idle, not_observed, pending};

/// A rule as it is written.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Definition {
    pub api_version: String,
    /// None stands for the whole group.
    #[serde(default, rename = "kind", deserialize_with = "one_or_more")]
    pub kinds: Vec<String>,
    pub when: Option<String>,
    pub idle: Option<String>,
    pub in_progress: Option<String>,
    pub failed: Option<String>,
    pub current: String,
    pub message: Option<String>,
}

fn one_or_more<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let kinds = match Value::deserialize(from)? {
        Value::String(kind) => json!([kind]),
        kinds => kinds,
    };
    serde_json::from_value(kinds).map_err(serde::de::Error::custom)
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub(super) definition: Definition,
    is_shipped: bool,
    compiled: OnceLock<Compiled>,
}

#[derive(Clone, Debug)]
struct Compiled {
    when: Option<Expression>,
    idle: Option<Expression>,
    in_progress: Option<Expression>,
    failed: Option<Expression>,
    current: Option<Expression>,
    message: Option<Expression>,
}

impl Compiled {
    fn new(rule: &Definition) -> Result<Self, (&'static str, String)> {
        let compile = |key, text: Option<&String>| {
            text.map(|text| Expression::compile(text).map_err(|problem| (key, problem))).transpose()
        };
        Ok(Self {
            when: compile("when", rule.when.as_ref())?,
            idle: compile("idle", rule.idle.as_ref())?,
            in_progress: compile("inProgress", rule.in_progress.as_ref())?,
            failed: compile("failed", rule.failed.as_ref())?,
            current: compile("current", Some(&rule.current))?,
            message: compile("message", rule.message.as_ref())?,
        })
    }
}

fn is_true(expression: Option<&Expression>, object: &Value) -> bool {
    expression.is_some_and(|expression| expression.holds(object).unwrap_or(false))
}

impl Rule {
    /// `Err` is the key of the expression that does not parse, and why.
    pub fn compile(definition: Definition) -> Result<Self, (&'static str, String)> {
        Ok(Self { compiled: Compiled::new(&definition)?.into(), definition, is_shipped: false })
    }

    /// It is compiled when an object first needs it.
    pub(super) fn shipped(definition: Definition) -> Self {
        Self { definition, is_shipped: true, compiled: OnceLock::new() }
    }

    fn compiled(&self) -> &Compiled {
        self.compiled.get_or_init(|| Compiled::new(&self.definition).expect("a test compiles every shipped rule"))
    }

    pub(in crate::rules::readiness) fn is_shipped(&self) -> bool {
        self.is_shipped
    }

    pub(super) fn names_kinds(&self) -> bool {
        !self.definition.kinds.is_empty()
    }

    pub(super) fn covers(&self, id: &ObjectId, object: &Value) -> bool {
        let Definition { api_version, kinds, when, .. } = &self.definition;
        let group = api_version.rsplit_once('/').map_or("", |(group, _)| group).to_ascii_lowercase();
        group.strip_prefix('*').map_or(id.group == group, |suffix| id.group.ends_with(suffix))
            && (kinds.is_empty() || kinds.iter().any(|kind| kind.eq_ignore_ascii_case(&id.kind)))
            && (when.is_none() || is_true(self.compiled().when.as_ref(), object))
    }

    pub(in crate::rules::readiness) fn assess(&self, id: &ObjectId, object: &Value) -> Readiness {
        // The user's rule may be there because the kind's conditions mislead.
        let is_behind = if self.is_shipped {
            generation::is_behind(object)
        } else {
            generation::is_stale(&object["status"], object)
        };
        if self.is_idle(object, is_behind) {
            let words = self.own_words(id, object).filter(|_| !is_behind);
            let rest = "it is paused, or waits for a person";
            return idle(words.map_or_else(|| rest.to_owned(), |why| format!("{rest} ({})", why.message)));
        }
        if is_behind {
            return not_observed();
        }
        match self.decide(id, object) {
            Readiness::Pending(_) if !has_status(object) && is_custom_group(&id.group) => {
                // A group may have kinds that never get a status.
                let is_singled_out = self.names_kinds() || self.definition.when.is_some();
                if is_singled_out { pending(Reason::NoStatus, "it has no status yet") } else { Readiness::NoStatus }
            }
            verdict => verdict,
        }
    }

    /// An operator does not look at what is suspended, so the spec alone can make an object idle. An old status cannot.
    fn is_idle(&self, object: &Value, is_behind: bool) -> bool {
        let Compiled { idle, failed, .. } = self.compiled();
        let idle = idle.as_ref();
        if idle.is_none() || (has_status(object) && !is_behind) {
            return is_true(idle, object) && !is_true(failed.as_ref(), object);
        }
        let mut bare = object.as_object().cloned().unwrap_or_default();
        bare.insert("status".into(), json!({}));
        is_true(idle, &bare.into())
    }

    fn decide(&self, id: &ObjectId, object: &Value) -> Readiness {
        let Compiled { in_progress, failed, current, .. } = self.compiled();
        let holds = |key: &str, expression: &Option<Expression>| {
            expression
                .as_ref()
                .map_or(Ok(false), |expression| expression.holds(object))
                .map_err(|why| self.unanswered(key, why, id, object))
        };
        let why = |reason, otherwise: &str| self.own_words(id, object).unwrap_or_else(|| Why::new(reason, otherwise));
        let decide = || {
            Ok(if holds("inProgress", in_progress)? {
                Readiness::Pending(why(Reason::Progressing, "its health rule says that it is in progress"))
            } else if holds("failed", failed)? {
                let message = why(Reason::ReportedFailure, "its health rule says that it has failed").message;
                Readiness::Failed(Why::new(Reason::ReportedFailure, message))
            } else if holds("current", current)? {
                Readiness::Ready
            } else {
                Readiness::Pending(why(Reason::NotReady, "its health rule does not call it ready yet"))
            })
        };
        decide().unwrap_or_else(Readiness::Pending)
    }

    fn unanswered(&self, key: &str, cause: Unanswered, id: &ObjectId, object: &Value) -> Why {
        let problem = match cause {
            Unanswered::Missing(_) | Unanswered::Error(_) if id.is_secret() => {
                format!("its health rule's {key} cannot be evaluated")
            }
            Unanswered::Missing(path) => format!("its health rule needs {path}, which is not set"),
            Unanswered::Error(error) => format!("its health rule's {key} cannot be evaluated: {error}"),
        };
        match self.own_words(id, object) {
            Some(why) => Why::new(why.reason, format!("{}; {problem}", why.message)),
            None => Why::new(Reason::NotReady, problem),
        }
    }

    /// The rule's `message`, or else what the conventions make of the status.
    fn own_words(&self, id: &ObjectId, object: &Value) -> Option<Why> {
        let message =
            self.compiled().message.as_ref().filter(|_| !id.is_secret()).and_then(|expression| expression.text(object));
        let plain = || Some(object.text("status.message")).filter(|text| !text.is_empty());
        let quote = |text: &str| Why::new(Reason::NotReady, text);
        message.as_deref().map(quote).or_else(|| conventions::complaint(object)).or_else(|| plain().map(quote))
    }
}
