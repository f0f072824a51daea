//! `ordered-delete`.

use crate::execute::workers::Remover;
use crate::execute::{self, Execution};
use crate::inventory::set::Set;
use crate::model::error::Fatal;
use crate::plan::delete::Deleter;
use crate::plan::review::Review;
use crate::session::Session;
use crate::source::Input;

pub async fn run(session: &Session, wait: bool, mut input: Input) -> Result<(), Fatal> {
    let set = input.applyset.as_ref().map(|name| Set::new(session.api.clone(), name));
    let mut members = 0;
    let outcome = async {
        if let Some(set) = &set {
            session.attempt(set.acquire(session, false)).await?;
            members = set.members.all().len() + set.releases.all().len();
        }
        let deleter = Deleter { session, set: set.as_deref(), wait };
        let mut planned = session.attempt(deleter.plan(&mut input)).await?;
        Review::plain(session, deleter.set).admit(&mut planned).await?;
        execute::change(&Execution::new(session, deleter.set), planned, &Remover { deleter: &deleter }).await
    };
    let outcome = Box::pin(outcome).await;
    if let Some(set) = &set {
        if set.members.all().len() + set.releases.all().len() < members {
            set.note_run("ordered-delete", outcome.is_ok() && session.is_going_well(), false).await;
        }
        set.release().await;
    }
    outcome
}
