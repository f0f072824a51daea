//! The flags of `ordered-apply`. `ordered-diff` takes the very same, so that it shows what they would do.

use clap::Args;

use super::flags::{ChangeFlags, CommonFlags, InputFlags, ReadyFlags, WriteFlags, not_empty};
use super::{HistoryFlags, Purpose, Reader, UndoFlags};
use crate::model::error::Fatal;
use crate::model::marks::Recreate;
use crate::plan::{ApplySettings, Prune};
use crate::session::WaitSettings;

#[derive(Args, Debug)]
#[command(next_help_heading = None::<&str>, about = None, long_about = None)]
pub struct ApplyFlags {
    /// Create namespaces that are neither in the input nor in the cluster
    #[arg(long)]
    create_namespace: bool,

    /// Replace an object whose update is refused as immutable, and a Job that has failed
    #[arg(long, visible_alias = "force")]
    recreate: bool,

    /// Record the objects as members of this set, in the namespace given with -n
    #[arg(long, value_name = "NAME", value_parser = not_empty, requires = "namespace")]
    pub applyset: Option<String>,

    /// Once everything is ready, delete the set's former members
    #[arg(long, requires = "applyset", conflicts_with = "allow_empty")]
    prune: bool,

    /// Delete the former members before applying, to free a name, a port or quota
    #[arg(long, requires = "applyset", conflicts_with_all = ["allow_empty", "stages", "release"])]
    prune_first: bool,

    /// Make the objects of this Helm release members of the set, and retire the release
    #[arg(long, value_name = "RELEASE", value_parser = not_empty, requires = "applyset", conflicts_with = "stage")]
    take_over_helm: Option<String>,
    /// Change nothing unless the change is the one for which ordered-diff gave this digest
    #[arg(long, value_name = "DIGEST", value_parser = not_empty)]
    expect_plan: Option<String>,

    /// Count a LoadBalancer Service or an Ingress as ready only with an address
    #[arg(long)]
    wait_for_address: bool,

    #[command(flatten)]
    undo: UndoFlags,
    #[command(flatten)]
    history: HistoryFlags,
    #[command(flatten)]
    pub change: ChangeFlags,
    #[command(flatten)]
    pub write: WriteFlags,
    #[command(flatten)]
    ready: ReadyFlags,
    #[command(flatten)]
    pub input: InputFlags,
}

impl ApplyFlags {
    pub fn settings(&self, common: &CommonFlags) -> ApplySettings {
        let prune = match (self.prune_first, self.prune) {
            (true, _) => Prune::First,
            (false, true) => Prune::Last,
            (false, false) => Prune::Never,
        };
        ApplySettings {
            needs_every_object: self.expect_plan.is_some(),
            is_selective: self.input.selector.is_some() || self.input.stages.is_selective(),
            create_namespace: self.create_namespace,
            recreate: if self.recreate { Recreate::IfImmutable } else { Recreate::Never },
            prune,
            take_over_helm: self.take_over_helm.clone(),
            undo: self.undo.undo(common.timeout),
            history: self.history.settings(),
            expect_plan: self.expect_plan.clone(),
            ..self.write.for_apply(&self.change)
        }
    }

    pub async fn waiting(&self) -> Result<WaitSettings, Fatal> {
        Ok(WaitSettings { wait_for_address: self.wait_for_address, ..self.ready.settings().await? })
    }

    pub fn reader<'a>(&'a self, settings: &ApplySettings, common: &'a CommonFlags) -> Reader<'a> {
        let purpose = Purpose::Apply {
            applyset: self.applyset.as_deref(),
            prunes: settings.prune != Prune::Never,
            needs_plan: settings.needs_every_object,
        };
        Reader { purpose, flags: &self.input, common }
    }
}
