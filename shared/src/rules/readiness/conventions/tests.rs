use serde_json::{Value, json};

use super::{Readiness, assess};

/// For an object of generation 2 that wants 3 replicas.
fn verdict(status: &str) -> String {
    let status: Value = serde_yaml::from_str(status).unwrap();
    match assess(&json!({"metadata": {"generation": 2}, "spec": {"replicas": 3}, "status": status})) {
        Some(Readiness::Pending(why)) => why.message,
        Some(Readiness::Idle(why)) => format!("idle: {}", why.message),
        Some(Readiness::Failed(why)) => format!("failed: {}", why.message),
        Some(other) => format!("{other:?}"),
        None => "unreadable".into(),
    }
}

fn check(cases: &[(&str, &str)]) {
    for (status, expected) in cases {
        assert_eq!(verdict(status), *expected, "{status}");
    }
}

#[test]
fn words_are_read_however_they_are_joined_and_never_fail_for_good() {
    check(&[
        ("{phase: CreateFailed, message: no quota}", "phase is CreateFailed: no quota"),
        ("state: UPDATE_IN_PROGRESS", "state is UPDATE_IN_PROGRESS"),
        ("status: not yet ready", "status is not yet ready"),
        ("{phase: Ready, health: red}", "health is red"),
        ("clusterState: TLSError", "clusterState is TLSError"),
        ("ready: false", "ready is false"),
        ("failureMessage: no such zone", "it reports: no such zone"),
        ("state: volume not attached", "state is volume not attached"),
        ("lastOperation: {state: Error}", "in status.lastOperation, state is Error"),
        ("errors: [{message: bad zone}]", "it reports: bad zone"),
        ("state: NotRequired", "unreadable"),
        ("{conditions: [], phase: ''}", "NoStatus"),
        ("phase: Paused", "idle: phase is Paused"),
        ("phase: ProvisioningSucceeded", "Ready"),
        ("state: running without errors", "Ready"),
        ("{phase: Running, lastBackupStatus: Failed}", "Ready"),
        ("phase: Registered", "unreadable"),
        ("address: 10.0.0.1", "unreadable"),
    ]);
}

#[test]
fn a_true_ready_is_outweighed_by_conditions_of_the_whole_but_not_of_an_aspect() {
    let beside_ready = |other| verdict(&format!("conditions: [{{type: Ready, status: 'True'}}, {other}]"));
    assert_eq!(beside_ready("{type: Synced, status: 'False', message: denied}"), "Synced is False: denied");
    assert_eq!(beside_ready("{type: Degraded, status: true}"), "Degraded is true");
    assert_eq!(beside_ready("{type: Degraded, status: 'True', observedGeneration: 1}"), "Ready");
    assert_eq!(beside_ready("{type: BackupReady, status: 'False'}"), "Ready");
    check(&[
        ("conditions: [{type: BackupReady, status: 'False'}]", "BackupReady is False"),
        ("conditions: [{type: SyncFailed, status: 'True'}]", "SyncFailed is True"),
        ("conditions: [{type: NoErrors, status: 'True'}]", "unreadable"),
        ("conditions: [{type: Progressing, status: 'True'}]", "Progressing is True"),
        ("conditions: [{type: Progressing, status: 'True', reason: NewReplicaSetAvailable}]", "Ready"),
        ("conditions: [{type: Available, status: 'True'}, {type: Healthy, status: 'False'}]", "Healthy is False"),
    ]);
}

#[test]
fn parts_are_read_where_nothing_speaks_for_the_whole() {
    check(&[
        ("zones: [{conditions: [{type: Accepted, status: 'False'}]}]", "in status.zones, Accepted is False"),
        ("members: [{health: Healthy}, {health: Unhealthy}]", "in status.members, health is Unhealthy"),
        ("runs: [{phase: Failed}]", "unreadable"),
        ("job: {state: FAILED}", "in status.job, state is FAILED"),
        ("{phase: Running, job: {state: FAILED}}", "Ready"),
        ("history: [{conditions: [{type: Ready, status: 'False'}]}]", "unreadable"),
    ]);
}

#[test]
fn idle_work_and_needless_steps_do_not_outweigh_a_good_phase() {
    let beside_running =
        |condition| verdict(&format!("{{phase: RUNNING, conditions: [{{status: 'False', {condition}}}]}}"));
    for condition in [
        "type: a.test/compacting, reason: LogNotTrimmed",
        "type: UpgradeCompleted",
        "type: BackupReady, reason: NotRequired",
    ] {
        assert_eq!(beside_running(condition), "Ready", "{condition}");
    }
    for condition in [
        "type: a.test/members-ready",
        "type: UpgradeCompleted, reason: InProgress",
        "type: ConfigApplied, reason: Invalid",
    ] {
        assert_ne!(beside_running(condition), "Ready", "{condition}");
    }
}

#[test]
fn replicas_are_counted() {
    check(&[
        ("{replicas: 3, readyReplicas: 2}", "2 of 3 replicas are ready"),
        ("{replicas: 3, unavailableReplicas: 3}", "0 of 3 replicas are ready"),
        ("{readyReplicas: 3, updatedReplicas: 1}", "1 of 3 replicas are up to date"),
        ("{desiredReplicas: 2, readyReplicas: 2}", "Ready"),
        ("replicas: 3", "unreadable"),
    ]);
}

#[test]
fn a_generation_may_be_text_or_have_another_name() {
    let behind = "its controller has not acted on the latest change";
    check(&[
        ("{phase: Ready, observedGeneration: '1'}", behind),
        ("{phase: Ready, lastReconciledGeneration: 1}", behind),
        ("{phase: Ready, observed_generation: 1}", behind),
        ("{phase: Ready, syncedResourceVersion: 1-ab12}", behind),
        ("{syncedResourceVersion: 1-ab12, conditions: [{type: Ready, status: 'False'}]}", "Ready is False"),
        (
            "conditions: [{type: Ready, status: 'True'}, {type: Synced, status: 'True', observedGeneration: '1'}]",
            behind,
        ),
        ("{phase: Ready, observedGeneration: '2'}", "Ready"),
        ("{phase: Ready, observedGeneration: 1f3c}", "Ready"),
    ]);
}
