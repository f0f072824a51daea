//! Every `reason` that we give. Scripts depend on these words, and a test holds `docs/causes.md` to them.

macro_rules! reasons {
    ($($word:ident,)*) => {
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Reason {
            $($word,)*
            /// The word of the server, a kubelet or an operator, passed on as it is.
            Other(String),
        }

        impl Reason {
            pub const ALL: &[Self] = &[$(Self::$word,)*];

            pub fn word(&self) -> &str {
                match self {
                    $(Self::$word => stringify!($word),)*
                    Self::Other(word) => word,
                }
            }
        }
    };
}

reasons! {
    // Control plane and operators
    ControllerManagerDown, ControllerManagerRestarting, ControllerNotActing, GarbageCollectorNotActing,
    OperatorNotActing, ConditionFalse,
    // Scheduling
    SchedulerDown, SchedulerRestarting, SchedulerNotActing, SchedulingGated, Unschedulable, NodeNotReady,
    // Creating Pods
    QuotaExceeded, PodSecurityViolation, ServiceAccountNotFound, WebhookDenied, WebhookUnavailable, FailedCreate,
    OldPodNotReady, FailedUpdate, FailedDelete, HeldBack,
    // Containers
    ImagePullBackOff, InvalidImageName, ErrImageNeverPull, CrashLoopBackOff, OOMKilled, SecretNotFound,
    ConfigMapNotFound, KeyNotFound, CreateContainerConfigError, CreateContainerError, RunContainerError,
    FailedCreatePodSandBox, ContainerCreating, PodInitializing, InitContainerRunning, Unhealthy, ReadinessGatesNotReady, PodFailed,
    JobFailed,
    // Storage and Services
    StorageClassNotFound, NoStorageClass, ProvisioningFailed, ProvisionerNotActing, ClaimNotFound, FailedMount,
    FailedAttachVolume, SelectorMatchesNoPod, ServiceNotFound,
    // Waits without a known cause
    NotFound, NotObserved, Progressing, ProgressDeadlineExceeded, Running, NotReady, NoEndpoints, NoAddress,
    NoStatus, Unbound, ClaimLost, ConditionNotMet, Deleted, JobVanished, Idle, ReportedFailure, Unstable, VerifyFailed,
    // Deletion
    NotDeleted, Deleting, Terminating, Finalizer, GracePeriod, GracePeriodOver, DependentsRemain, InUse,
    ContentRemains, APIServiceUnavailable, DetachingClaims,
    // Objects that were refused, skipped or kept
    Invalid, Refused, Conflict, Immutable, Replaced, AlreadyExists, PreflightFailed, NotConfirmed, BackupFailed,
    CreateFailed, HasController, DataLoss, KeepMark, HoldsKept, NeededByKept, Shared, Permanent, Unseen, Overwritten, RunsOnce, NotStored, Locked, LockLost, DependencyFailed, Unreachable,
    UnexpectedAnswer, Timeout, Interrupted, Aborted,
}

impl Reason {
    /// For a word that the cluster gave.
    pub fn quoted(word: &str) -> Self {
        Self::ALL.iter().find(|known| known.word() == word).cloned().unwrap_or_else(|| Self::Other(word.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::Reason;

    #[test]
    fn the_page_of_causes_has_a_row_for_each_reason_and_no_other() {
        let page = include_str!("../../../docs/causes.md");
        let rows = page.lines().filter_map(|line| line.strip_prefix("| `")?.split_once('`'));
        let documented: BTreeSet<_> = rows.map(|(word, _)| word).filter(|it| !it.starts_with("--")).collect();
        let given: BTreeSet<_> = Reason::ALL.iter().map(Reason::word).collect();
        assert_eq!(Vec::from_iter(documented.symmetric_difference(&given)), Vec::<&&str>::new());
    }
}
