use std::fs;

use super::front::{CERTIFICATE, Front, Options};
use super::pki::*;
use super::*;

#[test]
fn a_wrong_certificate_is_refused_in_plain_words_before_anything_is_sent() {
    let ns = probed_namespace();
    let good = CA.self_signed(&ns);
    let under = |issuer: Wish| {
        let issuer = issuer.self_signed(&ns);
        (SERVER.signed_by(&ns, &issuer), issuer)
    };
    let shown = |wish: Wish| (wish.signed_by(&ns, &good), good.clone());
    let with = |more: &str| format!("{LOOPBACK}\n{more}");
    let (also_authority, for_clients) = (with(AUTHORITY), with(CLIENT.extensions));
    let pinned = Wish { extensions: &format!("{also_authority}\n{}", CLIENT.extensions), ..SERVER }.self_signed(&ns);
    let last = Wish { extensions: "basicConstraints=critical,CA:TRUE,pathlen:0", ..CA }.self_signed(&ns);
    let stolen = |wish: Wish| (Issued { key: wish.self_signed(&ns).key, ..wish.signed_by(&ns, &good) }, good.clone());
    for ((shown, trusted), cause) in [
        ((under(CA).0, good.clone()), "signed by an unknown authority"),
        ((Wish { extensions: &also_authority, ..SERVER }.self_signed(&ns), good.clone()), "unknown authority"),
        (shown(Wish { dates: PAST, ..SERVER }), "expired at 2021-01-01"),
        (shown(Wish { dates: PAST, extensions: &also_authority, ..SERVER }), "expired at 2021-01-01"),
        (shown(Wish { dates: FUTURE, ..SERVER }), "not valid until 2090-01-01"),
        (shown(Wish { extensions: "subjectAltName=DNS:other.test", ..SERVER }), "not valid for 127.0.0.1"),
        (shown(Wish { extensions: &for_clients, ..SERVER }), "not meant for servers"),
        (shown(Wish { hash: "sha1", ..SERVER }), "SHA-1"),
        ((pinned.clone(), pinned), "not meant for servers"),
        (under(Wish { dates: PAST, ..CA }), "expired at 2021-01-01"),
        (under(Wish { extensions: "basicConstraints=CA:FALSE", ..CA }), "may not vouch"),
        (under(Wish { extensions: &format!("{AUTHORITY}\nkeyUsage=digitalSignature"), ..CA }), "may not vouch"),
        (under(Wish { extensions: &format!("{AUTHORITY}\n{}", CLIENT.extensions), ..CA }), "not meant for servers"),
        ((SERVER.signed_by(&ns, &CA.signed_by(&ns, &last)), last.clone()), "may not vouch"),
        (
            under(Wish { extensions: &format!("{AUTHORITY}\nissuerAltName=critical,DNS:a.test"), ..CA }),
            "critical extension",
        ),
        (stolen(SERVER), "does not hold"),
        (stolen(Wish { key: "P-521", ..SERVER }), "does not hold"),
    ] {
        let front = Front::showing(&ns, &shown, &trusted, Options::default());
        both_refuse(&ns, &kubeconfig(&ns, &front.cluster, &token()), cause);
        assert_eq!(front.take_requests().len(), 0, "{cause}");
    }
}

#[test]
fn a_policy_that_an_authority_demands_must_run_through_the_chain() {
    let ns = probed_namespace();
    let root = CA.self_signed(&ns);
    let demanding = format!("{AUTHORITY}\npolicyConstraints=requireExplicitPolicy:0\ncertificatePolicies=1.2.3");
    let middle = Wish { extensions: &demanding, ..CA }.signed_by(&ns, &root);
    for (policies, is_met) in [("certificatePolicies=1.2.3", true), ("certificatePolicies=1.2.4", false), ("", false)] {
        let shown = Wish { extensions: &format!("{LOOPBACK}\n{policies}"), ..SERVER }.signed_by(&ns, &middle);
        let front = Front::showing(&ns, &shown, &root, Options::default());
        let config = kubeconfig(&ns, &front.cluster, &token());
        if is_met {
            both_connect(&ns, &config);
        } else {
            // Go has checked policies only since 1.24, so an older kubectl connects.
            ours(&ns, &config).run().assert_exit(1).assert_stderr("lacks a certificate policy");
        }
    }
}

#[test]
fn a_negative_serial_number_is_refused() {
    let ns = probed_namespace();
    let root = CA.self_signed(&ns);
    let mut shown = SERVER.signed_by(&ns, &root);
    let (authority, key, extensions) =
        (root.certificate.display(), root.key.display(), ns.file("extensions", LOOPBACK));
    let signer = format!("x509 -req -CA {authority} -CAkey {key} -set_serial -5 -extfile {extensions}");
    let request = fs::read(shown.key.with_file_name("request")).unwrap();
    shown.chain = String::from_utf8(openssl(ns.directory(), &signer, &request).unwrap()).unwrap();
    let front = Front::showing(&ns, &shown, &root, Options::default());
    ours(&ns, &kubeconfig(&ns, &front.cluster, &token())).run().assert_exit(1).assert_stderr("negative serial");
}

#[test]
fn a_damaged_block_beside_the_authority_is_passed_over() {
    let ns = probed_namespace();
    let shown = SERVER.self_signed(&ns);
    let front = Front::showing(&ns, &shown, &shown, Options::default());
    let (good, bad) = (&shown.chain, "-----BEGIN CERTIFICATE-----\n!!!!\n-----END CERTIFICATE-----\n");
    for bundle in [format!("{bad}{good}"), format!("{good}{}", &good[..200])] {
        let cluster = json!({"server": front.url(), "certificate-authority": ns.file("bundle", bundle)});
        both_connect(&ns, &kubeconfig(&ns, &cluster, &token()));
    }
}

#[test]
fn a_key_that_the_server_does_not_hold_is_refused_in_tls_1_2_and_when_insecure() {
    let ns = probed_namespace();
    let shown = Issued { key: SERVER.self_signed(&ns).key, ..SERVER.self_signed(&ns) };
    let front = Front::showing(&ns, &shown, &shown, Options { only_tls12: true, ..Options::default() });
    let insecure = json!({"server": front.url(), "insecure-skip-tls-verify": true});
    both_refuse(&ns, &kubeconfig(&ns, &insecure, &token()), "does not hold");
}

#[test]
fn unusual_server_certificates_that_go_accepts_are_accepted() {
    let ns = probed_namespace();
    let also_authority = Wish { extensions: &format!("{LOOPBACK}\n{AUTHORITY}"), ..SERVER };
    let mut pairs = Vec::new();
    for (key, hash, server) in [
        ("P-521", "sha512", Wish { key: "P-521", ..SERVER }),
        ("P-521", "sha384", SERVER),
        ("P-521", "sha256", SERVER),
        ("P-384", "sha512", Wish { key: "RSA", ..SERVER }),
        ("P-256", "sha512", Wish { key: "ED25519", ..SERVER }),
        ("RSA", "sha256", also_authority),
    ] {
        let authority = Wish { key, ..CA }.self_signed(&ns);
        pairs.push((Wish { hash, ..server }.signed_by(&ns, &authority), authority));
    }
    let (root, old_root) = (CA.self_signed(&ns), Wish { extensions: "", ..CA }.self_signed(&ns));
    let middle = CA.signed_by(&ns, &root);
    pairs.push((also_authority.signed_by(&ns, &middle), root.clone()));
    pairs.push((SERVER.signed_by(&ns, &middle), middle));
    pairs.push((SERVER.signed_by(&ns, &old_root), old_root));
    for pinned in [also_authority.self_signed(&ns), SERVER.self_signed(&ns), SERVER.signed_by(&ns, &root)] {
        pairs.push((pinned.clone(), pinned));
    }
    for (shown, trusted) in pairs {
        for only_tls12 in [false, true] {
            let front = Front::showing(&ns, &shown, &trusted, Options { only_tls12, ..Options::default() });
            both_connect(&ns, &kubeconfig(&ns, &front.cluster, &token()));
        }
    }
}

#[test]
fn a_version_1_certificate_is_accepted_only_when_insecure() {
    let ns = probed_namespace();
    let old = Wish { extensions: "", ..SERVER }.self_signed(&ns);
    for only_tls12 in [false, true] {
        let front = Front::showing(&ns, &old, &old, Options { only_tls12, ..Options::default() });
        both_refuse(&ns, &kubeconfig(&ns, &front.cluster, &token()), "the server's certificate");
        both_connect(
            &ns,
            &kubeconfig(&ns, &json!({"server": front.url(), "insecure-skip-tls-verify": true}), &token()),
        );
    }
}

#[test]
fn a_server_name_is_what_is_verified_and_one_that_we_cannot_send_is_explained() {
    let ns = probed_namespace();
    let shown = Wish { extensions: "subjectAltName=DNS:*.inner.test", ..SERVER }.self_signed(&ns);
    let front = Front::showing(&ns, &shown, &shown, Options::default());
    let named = |name: &str| kubeconfig(&ns, &front.cluster.clone().set("tls-server-name", name), &token());
    both_connect(&ns, &named("api.inner.test"));
    both_refuse(&ns, &named("api.outer.test"), "not valid for api.outer.test");
    let long = named(&format!("{}.inner.test", "a".repeat(70)));
    ours(&ns, &long).run().assert_exit(2).assert_stderr("a label of over 63 bytes");
}

#[test]
fn a_client_key_is_read_whatever_its_label_says() {
    let ns = probed_namespace();
    let demand = |request: &Request| request.header(CERTIFICATE).is_none().then(|| Response::text(403, "who?"));
    let front = Front::start(&ns, Options::intercepting(demand));
    for (key, form, label) in [
        ("ED25519", "", "ED25519 "),
        ("RSA", "", "RSA "),
        ("RSA", "-traditional", ""),
        ("P-256", "-traditional", ""),
        ("P-521", "", ""),
        ("P-521", "-traditional", "EC "),
    ] {
        let client = Wish { key, ..CLIENT }.self_signed(&ns);
        let pem = openssl(ns.directory(), &format!("pkey {form}"), &fs::read(&client.key).unwrap()).unwrap();
        let pem = String::from_utf8(pem).unwrap();
        let body = Vec::from_iter(pem.lines().filter(|line| !line.starts_with("-----"))).join("\n");
        let relabelled = format!("-----BEGIN {label}PRIVATE KEY-----\n{body}\n-----END {label}PRIVATE KEY-----\n");
        fs::write(&client.key, relabelled).unwrap();
        let user = json!({"client-certificate": client.certificate, "client-key": client.key});
        both_connect(&ns, &kubeconfig(&ns, &front.cluster, &user));
    }
}

#[test]
fn a_rotated_client_certificate_is_read_again() {
    let ns = probed_namespace();
    let (old, new) = (CLIENT.self_signed(&ns), CLIENT.self_signed(&ns));
    let user = json!({"client-certificate": old.certificate, "client-key": old.key});
    let rotate = move |request: &Request| {
        let is_new = new.chain.replace('\n', "").contains(request.header(CERTIFICATE)?);
        (!is_new).then(|| {
            fs::copy(&new.certificate, &old.certificate).and_then(|_| fs::copy(&new.key, &old.key)).unwrap();
            Response::failure(401, "Unauthorized", "expired")
        })
    };
    let front = Front::start(&ns, Options::intercepting(rotate));
    ours(&ns, &kubeconfig(&ns, &front.cluster, &user)).run().assert_success();
    let requests = front.take_requests();
    assert_ne!(requests[0].header(CERTIFICATE).unwrap(), requests.last().unwrap().header(CERTIFICATE).unwrap());
}
