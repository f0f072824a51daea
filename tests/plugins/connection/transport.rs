use std::io;
use std::net::Shutdown;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};

use super::front::{Front, Options};
use super::pki::{CA, SERVER, Wish};
use super::relay::{self, Relay};
use super::*;

fn redirect(code: u16, origin: String) -> Options {
    Options::intercepting(move |request| {
        Some(Response::text(code, "").with_header("Location", &format!("{origin}{}?{}", request.path, request.query)))
    })
}

#[test]
fn an_at_sign_or_a_query_in_the_servers_url_does_not_change_the_host() {
    let ns = probed_namespace();
    let authority = CA.self_signed(&ns);
    let shown = SERVER.signed_by(&ns, &authority);
    let [meant, other] = [(); 2].map(|()| Front::showing(&ns, &shown, &authority, Options::default()));
    let prefix = format!("/clusters/admin@{}", other.address);
    for (tail, prefix) in [(&*prefix, &*prefix), (&format!("/a?user=me@{}", other.address), "/a"), ("/a/#b", "/a")] {
        let file = kubeconfig(&ns, &meant.cluster.clone().set("server", meant.url() + tail), &token());
        ns.command("get").args([PROBE]).kubeconfig(&file).run().assert_success();
        ours(&ns, &file).run().assert_success();
        assert!(meant.take_requests().iter().all(|request| request.path.starts_with(&format!("{prefix}/"))));
    }
    assert_eq!(other.connections(), 0);
}

#[test]
fn a_first_connection_that_is_reset_is_tried_again() {
    let ns = probed_namespace();
    let to_reset = Arc::new(AtomicUsize::new(0));
    let left = to_reset.clone();
    let relay = Relay::to(real_address(&ns), move |client| {
        // Closing a socket with unread bytes resets it.
        client.peek(&mut [0])?;
        let is_reset = left.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok();
        if is_reset { Err(io::ErrorKind::ConnectionReset.into()) } else { Ok(String::new()) }
    });
    let (cluster, user) = real_entries(&ns);
    let file = kubeconfig(&ns, &cluster.set("server", format!("https://{}", relay.address)), &user);
    for verb in ["get", "wait-ready"] {
        to_reset.store(2, SeqCst);
        ns.command(verb).args([PROBE]).kubeconfig(&file).run().assert_success();
        assert_eq!(to_reset.load(SeqCst), 0);
    }
}

#[test]
fn an_http2_connection_that_is_cut_is_replaced_at_once() {
    let ns = probed_namespace();
    let (opened, connections) = mpsc::channel();
    let relay = Relay::to(real_address(&ns), move |client| {
        opened.send(client.try_clone()?).map_err(io::Error::other)?;
        Ok(String::new())
    });
    let (cluster, user) = real_entries(&ns);
    let file = kubeconfig(&ns, &cluster.set("server", format!("https://{}", relay.address)), &user);
    let run = ours(&ns, &file).args("--for=jsonpath={.data.done} --timeout=60s").spawn();
    run.await_stderr("is not set");
    for _ in 0..2 {
        connections.recv_timeout(PATIENCE).unwrap().shutdown(Shutdown::Both).unwrap();
    }
    ns.patch(PROBE, json!({"data": {"done": "yes"}}));
    run.finish().assert_success();
}

#[test]
fn a_307_is_followed_with_credentials_and_body() {
    let ns = probed_namespace();
    let authority = CA.self_signed(&ns);
    let shown = SERVER.signed_by(&ns, &authority);
    let target = Front::showing(&ns, &shown, &authority, Options::default());
    let first = Front::showing(&ns, &shown, &authority, redirect(307, target.url()));
    let file = kubeconfig(&ns, &first.cluster, &token());
    both_connect(&ns, &file);
    ns.command("ordered-apply").manifests(config_map("written")).kubeconfig(&file).run().assert_success();
    assert!(ns.exists("configmap/written"));
    assert!(target.take_requests().iter().all(|request| request.header("authorization") == Some("Bearer hunter2")));
}

#[test]
fn a_redirect_takes_no_credential_to_a_stranger_or_out_of_tls() {
    let ns = probed_namespace();
    let plain = ns.recording_proxy();
    let front = Front::start(&ns, redirect(307, plain.url()));
    ours(&ns, &kubeconfig(&ns, &front.cluster, &token())).run().assert_exit(1).assert_stderr("has no TLS");
    assert_eq!(plain.requests().len(), 0);

    let stranger = Front::start(&ns, Options::default());
    let front = Front::start(&ns, redirect(307, stranger.url().replace("127.0.0.1", "localhost")));
    let insecure = json!({"server": front.url(), "insecure-skip-tls-verify": true});
    ours(&ns, &kubeconfig(&ns, &insecure, &token())).run().assert_success();
    assert!(stranger.take_requests().iter().all(|request| request.header("authorization").is_none()));
}

#[test]
fn a_write_that_is_answered_with_a_302_has_failed() {
    let ns = probed_namespace();
    let location = ns.path(PROBE);
    let proxy = ns.proxy(move |it| it.is_write().then(|| Response::text(302, "").with_header("Location", &location)));
    let changed = config_map("probe").set("data.new", "value");
    ns.command("ordered-apply").manifests(changed).kubeconfig(proxy.kubeconfig()).run().assert_exit(1);
}

#[test]
fn connect_and_socks_proxies_get_the_name_and_the_login() {
    let ns = probed_namespace();
    let (cluster, user) = real_entries(&ns);
    let cluster = cluster.set("server", "https://api.example.test").set("tls-server-name", "127.0.0.1");
    let (http, socks) = (Relay::to(real_address(&ns), relay::connect), Relay::to(real_address(&ns), relay::socks));
    for (scheme, proxy, expected) in [
        ("http", http, &["CONNECT api.example.test:443 ", "Basic bWU6cEBzcw=="][..]),
        ("socks5", socks, &["me:p@ss@api.example.test"]),
    ] {
        let url = format!("{scheme}://me:p%40ss@{}", proxy.address);
        for command in [kubectl, ours] {
            for (configured, variable) in [(&*url, ""), ("", &*url)] {
                let file = kubeconfig(&ns, &cluster.clone().set("proxy-url", configured), &user);
                command(&ns, &file).env("HTTPS_PROXY", variable).run().assert_success();
                let heard = proxy.take_greetings();
                assert!(expected.iter().all(|text| heard.contains(text)), "{heard}");
            }
        }
    }
}

#[test]
fn a_download_goes_through_the_same_proxies_without_the_clusters_credentials() {
    let ns = probed_namespace();
    let shown = Wish { extensions: "subjectAltName=DNS:files.example.test", ..SERVER }.self_signed(&ns);
    let serve = Options::intercepting(|_| Some(Response::of_json(200, &config_map("fetched"))));
    let files = Front::showing(&ns, &shown, &shown, serve);
    let proxy = Relay::to(files.address, relay::connect);
    let apply = || {
        let command = ns.command("ordered-apply").args("-f https://files.example.test/app.json");
        command.env("HTTPS_PROXY", format!("http://{}", proxy.address))
    };
    apply().run().assert_exit(2).assert_stderr("unknown authority");
    apply().env("SSL_CERT_FILE", &shown.certificate).run().assert_result("configmap/fetched", "created");
    assert_eq!(files.take_requests()[0].header("authorization"), None);
}

fn assert_a_release_comes_and_goes(ns: &Namespace, front: &Front) {
    let file = kubeconfig(ns, &front.cluster, &token());
    both_connect(ns, &file);
    let mut objects = Vec::from_iter((0..8).map(|index| config_map(&format!("c{index}"))));
    objects.extend([deployment("web"), service("web"), job("once"), secret("key")]);
    for (verb, result) in [("ordered-apply", "created"), ("ordered-delete", "deleted")] {
        let run = ns.command(verb).manifests(objects.clone()).kubeconfig(&file).run();
        assert_eq!(run.assert_success().count(result), objects.len());
    }
    assert!(front.connections() > 4);
}

#[test]
fn a_server_that_allows_two_streams_gets_more_connections() {
    let ns = probed_namespace();
    assert_a_release_comes_and_goes(&ns, &Front::start(&ns, Options { most_streams: Some(2), ..Options::default() }));
}

#[test]
fn goaway_loses_no_request() {
    let ns = probed_namespace();
    let options = Options { requests_per_connection: Some(3), ..Options::default() };
    assert_a_release_comes_and_goes(&ns, &Front::start(&ns, options));
}

#[test]
fn lists_come_compressed_unless_that_is_turned_off() {
    let ns = probed_namespace();
    // The server compresses from 128 kB.
    let large = config_map("large").set("data.text", "words ".repeat(100_000));
    ns.run("ordered-apply", "", large.clone()).assert_success();
    let proxy = ns.recording_proxy();
    for (flag, asked) in [("", Some("gzip")), ("--disable-compression", None)] {
        let run = ns.command("ordered-apply").args(flag).manifests(large.clone()).kubeconfig(proxy.kubeconfig()).run();
        run.assert_success().assert_result("configmap/large", "unchanged");
        assert!(proxy.take_requests().iter().all(|request| request.header("accept-encoding") == asked));
    }
}

#[test]
fn a_token_that_a_gateway_quotes_is_masked() {
    let ns = probed_namespace();
    for code in [400, 401, 403] {
        let echo =
            move |request: &Request| Some(Response::text(code, format!("bad {}", request.header("authorization")?)));
        let front = Front::start(&ns, Options::intercepting(echo));
        let config = kubeconfig(&ns, &front.cluster, &json!({"token": "hunter2-".repeat(40)}));
        ours(&ns, &config).run().assert_exit(1).assert_stderr("Bearer ***").assert_never_printed("hunter2");
    }
}
