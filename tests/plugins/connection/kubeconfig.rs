use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use super::login::{ENTER_POD, plugin, prepare_pod, with_own_mounts};
use super::*;

#[test]
fn a_kubeconfig_is_read_by_kubectls_rules() {
    let ns = probed_namespace();
    let (cluster, user) = real_entries(&ns);
    let written = |cluster: &Value, user: &Value| {
        format!(
            "current-context: a\ncontexts: [{{name: a, context: {{cluster: a, user: a, namespace: {ns}}}}}]\n\
             clusters: [{{name: a, cluster: {cluster}}}]\nusers: [{{name: a, user: {user}}}]\n"
        )
    };
    let plain = written(&cluster, &user);
    let utf16 = |unit: fn(u16) -> [u8; 2]| Vec::from_iter(format!("\u{feff}{plain}").encode_utf16().flat_map(unit));
    let insecure = json!({"server": cluster["server"], "insecure-skip-tls-verify": true});
    let with_null = plugin(&ns, r#"[ "$#:$1" = 1: ] || exit 1"#).push("exec.args", "sh").push("exec.args", Value::Null);
    for content in [
        format!("\u{feff}{plain}").into_bytes(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        format!("current-context: other\n{plain}").into(),
        format!("%YAML 1.1\n---\n{plain}---\n").into(),
        plain.replace('\n', "\r\n").into(),
        written(&insecure, &user).replace(":true", ": yes").into(),
        written(&cluster, &with_null).into(),
        written(&cluster.clone().set("extensions", json!([{"name": "bare"}])), &user).into(),
        written(&cluster, &with_null.clone().set("exec.env", json!([{"name": "A", "valueFrom": {"b": 1}}]))).into(),
        plain.replace("users: [", "users: [{name: unused, user: {exec: {interactiveMode: never}}}, ").into(),
        written(&cluster, &user.clone().set("as", "zoë").set("as-groups", json!(["system:masters"]))).into(),
    ] {
        both_connect(&ns, &save(&ns, content));
    }
    let in_use = save(&ns, written(&cluster, &with_null.set("exec.interactiveMode", "never")));
    ours(&ns, &in_use).run().assert_exit(2).assert_stderr("line 4: user \"a\"");
    let unquoted = save(&ns, plain.replace("current-context: a", "current-context: no"));
    kubectl(&ns, &unquoted).run().assert_exit(1);
    ours(&ns, &unquoted).run().assert_exit(2).assert_stderr("line 1: a name must be a string");
}

#[test]
fn helm_gets_the_identity_that_came_through_a_pipe() {
    let ns = probed_namespace();
    prepare_pod(&ns);
    ns.file("chart/Chart.yaml", "apiVersion: v2\nname: chart\nversion: 1.0.0");
    ns.manifest_file("chart/templates/a.yaml", config_map("charted"));
    ns.file("stages.yaml", "stages: [helm: {release: a, chart: ./chart}]");
    let (cluster, user) = real_entries(&ns);
    ns.file("token", user.text("token"));
    let cluster = json!({"server": cluster["server"], "certificate-authority": "/dev/fd/7"});
    ns.file("piped", config(&ns, &cluster, &json!({"tokenFile": "/dev/fd/8"})).to_string());
    let apply = "bash -c 'KUBECONFIG=/dev/fd/6 kubectl ordered-apply --stages stages.yaml \
                 6< <(cat piped) 7< <(cat account/ca.crt) 8< <(cat token)'";
    let in_pod = with_own_mounts(&ns, &format!("{ENTER_POD}; {apply}"));
    in_pod.unwrap_or_else(|| ns.shell(apply)).run().assert_success();
    assert!(ns.exists("configmap/charted"));
}

#[test]
fn a_silent_pipe_does_not_outlast_the_timeout_or_a_signal() {
    let ns = probed_namespace();
    ns.shell("mkfifo pipe").run().assert_success();
    for args in ["--stages pipe", "configmap/probe --kubeconfig pipe", "configmap/probe --certificate-authority pipe"] {
        ns.run("wait-ready", &*format!("{args} --timeout=1s"), ()).assert_exit(3);
        let run = ns.spawn("wait-ready", args, ());
        // Opening returns when the other end has been opened.
        let _silent = std::fs::File::create(ns.directory().join("pipe")).unwrap();
        run.signal(Signal::Terminate);
        run.finish().assert_exit(143);
    }
}

#[test]
fn a_dead_first_address_is_passed_over() {
    let ns = probed_namespace();
    let real = real_address(&ns);
    let live = TcpListener::bind("127.0.0.3:0").unwrap();
    let port = live.local_addr().unwrap().port();
    let _relay = relay::Relay::on(live, real, |_| Ok(String::new()));
    // A listener whose queue is full drops what comes next, as a dead host does.
    let dead = TcpListener::bind(("127.0.0.2", port)).unwrap();
    let fill = || TcpStream::connect_timeout(&dead.local_addr().unwrap(), Duration::from_millis(500)).ok();
    let _queue = Vec::from_iter(std::iter::from_fn(fill));

    ns.file("hosts", "127.0.0.2 api.example.test\n127.0.0.3 api.example.test\n");
    let (cluster, user) = real_entries(&ns);
    let cluster = cluster.set("server", format!("https://api.example.test:{port}")).set("tls-server-name", "127.0.0.1");
    let line = format!("mount --bind hosts /etc/hosts; kubectl wait-ready {PROBE}");
    let Some(run) = with_own_mounts(&ns, &line) else { return };
    run.env("RESOLV_MULTI", "on").kubeconfig(kubeconfig(&ns, &cluster, &user)).run().assert_success();
}
