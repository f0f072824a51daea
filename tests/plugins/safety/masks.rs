//! No Secret's value is printed, wherever it stands.

use super::*;

const PASSWORD: &str = "Otter-5521-quiet";
const REVIEWS: [&str; 4] = ["", "-o markdown", "--read-only -o json", "--read-only -o markdown"];

fn login(password: &str) -> Value {
    secret("login").set("stringData", json!({"password": password}))
}

/// One of the slips of someone who edits YAML by hand.
fn damage(lines: &mut Vec<String>, random: &mut fastrand::Rng) {
    let at = random.usize(..lines.len());
    let line = lines[at].clone();
    match random.u8(..10) {
        0 => lines[at] = format!("  {line}"),
        1 => lines[at] = line.strip_prefix("  ").unwrap_or(&line).into(),
        2 => lines[at..].iter_mut().for_each(|line| line.insert_str(0, "  ")),
        3 => drop(lines.remove(at)),
        4 => {
            lines[at] =
                line.replacen(": ", random.choice([":", " ", "=", ": - ", ": &", ": *", ": [", ": '"]).unwrap(), 1)
        }
        5 => lines[at] = line.replacen("Data", "data", 1).replacen("Secret", "secret", 1),
        6 => lines[at] = line.replacen("  ", random.choice(["\t", "- ", " "]).unwrap(), 1),
        7 => lines.insert(at, line),
        8 => lines.insert(at, "spec:".into()),
        _ => {
            let moved = lines.remove(at);
            lines.insert(random.usize(..=lines.len()), moved);
        }
    }
}

#[test]
fn no_damage_to_a_manifest_brings_its_value_out() {
    let ns = cluster().namespace();
    ns.create(login(&format!("{PASSWORD}-old")));
    for seed in seeds(60) {
        let mut random = fastrand::Rng::with_seed(seed);
        let name = random.choice(["login", "fresh"]).unwrap();
        let field = random.choice(["stringData", "data"]).unwrap();
        let manifest = format!(
            "apiVersion: v1\nkind: Secret\ntype: Opaque\nmetadata:\n  name: {name}\n  labels:\n    team: shop\n  \
             annotations:\n    note: text\n{field}:\n  password: {PASSWORD}"
        );
        let mut lines = Vec::from_iter(manifest.lines().map(str::to_owned));
        (0..random.u8(1..=3)).for_each(|_| damage(&mut lines, &mut random));
        let file = ns.file("damaged.yaml", lines.join("\n"));

        let review = ns.run("ordered-diff", format!("-f {file} {}", random.choice(REVIEWS).unwrap()), ());
        let apply = ns.run("ordered-apply", format!("-f {file} --dry-run --diff -o json -v 9"), ());
        let printed = [review.stdout, review.stderr, apply.stdout, apply.stderr].concat();
        assert!(!printed.contains("5521"), "seed {seed}:\n{}\n\n{printed}", lines.join("\n"));
    }
}

#[test]
fn a_copy_in_an_annotation_is_masked_in_any_encoding() {
    let ns = cluster().namespace();
    ns.run("ordered-apply", "", login(PASSWORD).label("team", "a")).assert_success();
    ns.patch("secret/login", json!({"metadata": {"annotations": {"example.test/hex": "4f747465722d35353231"}}}));

    let run = ns.run("ordered-diff", "", login(PASSWORD).label("team", "b"));

    run.assert_exit(1).assert_stdout("team: b").assert_stdout("example.test/hex").assert_never_printed("4f7474");
}

#[test]
fn other_objects_show_no_known_value_no_embedded_secret_and_no_private_key() {
    let ns = cluster().namespace();
    install_crd(&ns, "Wrapper");
    let release = |number: u32| {
        let password = format!("{PASSWORD}{number}");
        let key = format!("-----BEGIN PRIVATE KEY-----\nNTUyMQ5521{number}abcdefghijkl\n-----END PRIVATE KEY-----\n");
        let settings = config_map("settings").set("data", json!({"url": format!("db://me:{password}@db"), "key": key}));
        let wrapper = ns.custom("Wrapper", "w").set("spec.manifest", login(&format!("inner-5521-{number}")));
        [settings, wrapper, login(&password)]
    };
    prune(&ns, "--diff --wait=false", release(1))
        .assert_success()
        .assert_never_printed("5521-")
        .assert_never_printed("MQ5521");

    let reviews = REVIEWS.map(|flags| ns.run("ordered-diff", flags, release(2)));
    let apply = prune(&ns, "--diff --wait=false", release(2));
    let history = ns.run("ordered-history", "--applyset app --revision 2", ());

    reviews[0].assert_stdout("db://me:*** (before)@db").assert_stdout("db://me:*** (after)@db");
    history.assert_success().assert_stdout("db://me:***@db");
    for run in reviews.iter().chain([&apply, &history]) {
        run.assert_never_printed("5521-").assert_never_printed("MQ5521");
    }
}

#[test]
fn a_log_shows_no_known_value_and_no_private_key() {
    let ns = cluster().namespace();
    let key = "-----BEGIN PRIVATE KEY-----\nNTUyMQ5521abcdefghijkl\n-----END PRIVATE KEY-----";
    let long = format!("{}{PASSWORD}{}", "x".repeat((16 << 10) - 8), "x".repeat(40 << 10));
    let _log = ns.print("", &format!("{long}\nlogin with {PASSWORD}\n{key}\nthe end\n"));

    let run = ns.run("ordered-apply", "--logs", [login(PASSWORD), job("migrate").fate(Fate::Crash(1))]);

    run.assert_exit(1).assert_stderr("login with ***").assert_stderr("the end");
    run.assert_never_printed("Otter").assert_never_printed("-quiet").assert_never_printed("MQ5521");
}

#[test]
fn kustomizes_error_gives_the_cause_and_no_value() {
    let ns = cluster().namespace();
    ns.file(
        "app/kustomization.yaml",
        format!("secretGenerator: [{{name: login, literals: [a={PASSWORD}, {PASSWORD}]}}]"),
    );

    let run = ns.run("ordered-apply", "-k app", ());

    run.assert_exit(2).assert_stderr("kustomize app").assert_stderr("expected key=value").assert_never_printed("Otter");
}

#[test]
fn a_short_value_is_not_given_away_by_a_mask() {
    let ns = cluster().namespace();
    ns.create(resource_quota("none", json!({"secrets": "0"})));
    ns.await_object("resourcequota/none", |quota| quota.at("status.used").is_object());

    ns.run("ordered-apply", "--timeout 5s", login("1")).assert_stderr("requested: secrets=1");
}

#[test]
fn what_a_runtime_says_of_a_container_is_masked_by_the_pods_own_secrets() {
    let ns = cluster().namespace();
    ns.create(secret("elsewhere").set("stringData.key", "executable file"));
    let broken = job("task").env_from("secret", "elsewhere").fate(Fate::Kubelet(Complaint::RunContainerError));
    for (verb, flags) in [("ordered-apply", "--fail-fast"), ("run-job", "")] {
        ns.run(verb, flags, &broken).assert_stderr("*** not found").assert_never_printed("executable file");
    }
}
