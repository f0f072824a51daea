//! What only real containers can show. `make test-kubelet` runs these on a throwaway cluster.

use crate::support::*;

const APPLY: &str = "ordered-apply";
const FOREVER: &str = "exec sleep 9999";

struct Real {
    ns: Namespace,
    image: String,
}

impl Real {
    fn new() -> Option<Self> {
        let Some(image) = std::env::var("LIFECYCLE_TEST_BUSYBOX").ok().filter(|image| !image.is_empty()) else {
            eprintln!("skipped: this needs real containers; see make test-kubelet");
            return None;
        };
        Some(Self { ns: cluster().namespace(), image })
    }

    /// Without a network of its own or a token, a Pod starts sooner.
    fn running(&self, workload: Value, script: &str) -> Value {
        let quick =
            workload.set_in_pod("spec.hostNetwork", true).set_in_pod("spec.automountServiceAccountToken", false);
        quick
            .set_in_pod("spec.terminationGracePeriodSeconds", 2)
            .image(&self.image)
            .container("command", json!(["sh", "-c", script]))
    }
}

impl Drop for Real {
    fn drop(&mut self) {
        self.ns.delete(format!("namespace/{}", self.ns));
    }
}

#[test]
fn a_release_that_crashes_soon_after_its_start_is_undone_with_nothing_pruned() {
    let Some(real) = Real::new() else { return };
    let (ns, flags) = (&real.ns, format!("-n {} --applyset shop --prune", real.ns));
    ns.run(APPLY, &flags, [real.running(deployment("web"), FOREVER), config_map("a"), config_map("old")])
        .assert_success();
    for seconds in seeds(1).flat_map(|_| [0, 1, 3, 8]) {
        let crashing = real.running(deployment("web"), &format!("sleep {seconds}; exit 1"));
        let run = ns.run(APPLY, format!("{flags} --fail-fast --rollback-on-failure"), [crashing, config_map("a")]);
        run.assert_exit(1).assert_stderr("exit code 1").assert_stderr("and rolled back");
        assert!(ns.exists("configmap/old"));
        assert_eq!(ns.get("deployment/web").text("spec.template.spec.containers.0.command.2"), FOREVER);
    }
}

#[test]
fn a_job_that_restarts_in_place_has_its_retries_and_every_line_is_shown() {
    let Some(real) = Real::new() else { return };
    let script = "echo >>/v/n; echo try $(wc -l </v/n); sleep 3; [ $(wc -l </v/n) = 2 ]";
    let retrying =
        real.running(job("migrate"), script).set("spec.backoffLimit", 5).set_in_pod("spec.restartPolicy", "OnFailure");
    let retrying = retrying
        .set_in_pod("spec.volumes", json!([{"name": "v", "emptyDir": {}}]))
        .container("volumeMounts", json!([{"name": "v", "mountPath": "/v"}]));
    let run = real.ns.run(APPLY, "--fail-fast --logs", &retrying);
    assert_eq!(run.assert_success().stderr.matches("] try ").count(), 2);
    assert_eq!(real.ns.run("run-job", "", &retrying).assert_success().stdout, "try 1\ntry 2\n");
}

#[test]
fn run_job_gives_the_exact_log_and_code_of_a_command_beside_a_sidecar() {
    let Some(real) = Real::new() else { return };
    let sidecar = json!({"name": "proxy", "image": real.image, "command": ["sh", "-c", FOREVER]});
    real.ns.create(
        real.running(deployment("web"), FOREVER).set("spec.replicas", 0).set_in_pod("spec.containers.1", sidecar),
    );
    let run = |script: &str| {
        real.ns.command("run-job").args(["deploy/web", "--env", "A=$$ $(A)", "--", "sh", "-c", script]).run()
    };
    assert_eq!(run("echo \"$A\"; printf 'a\\n\\nno break'; exit 7").assert_exit(7).stdout, "$$ $(A)\na\n\nno break");
    real.ns.run("run-job", "deploy/web -- no-such-program", ()).assert_exit(125).assert_stderr("no-such-program");
    assert!(real.ns.list("jobs").is_empty() && real.ns.list("pods").is_empty());
}

#[test]
fn run_job_resumes_its_log_after_a_dropped_connection_and_stops_its_pod_on_a_signal() {
    let Some(real) = Real::new() else { return };
    let proxy = real.ns.recording_proxy();
    let counting = real.running(job("count"), "for n in $(seq 60); do echo $n; echo same; usleep 200000; done");
    let run = real.ns.command("run-job").manifests(counting).kubeconfig(proxy.kubeconfig()).spawn();
    for line in ["\n5\n", "\n25\n"] {
        run.await_stdout(line);
        proxy.cut_connections();
    }
    assert_eq!(
        run.finish().assert_success().stdout,
        String::from_iter((1..=60).map(|number| format!("{number}\nsame\n")))
    );

    let run = real.ns.spawn(
        "run-job",
        "",
        real.running(job("slow"), "trap 'echo stopping; sleep 1; exit 0' TERM; echo begun; sleep 999 & wait"),
    );
    run.await_stdout("begun").signal(Signal::Interrupt);
    assert_eq!(run.finish().assert_exit(130).stdout, "begun\nstopping\n");
    assert!(real.ns.list("jobs").is_empty() && real.ns.list("pods").is_empty());
}
