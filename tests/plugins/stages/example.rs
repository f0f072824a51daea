//! `examples/stages`.

use super::*;

#[test]
fn the_example_installs_on_an_empty_cluster_and_uninstalls_again() {
    let (ns, shop) = (cluster().namespace(), cluster().namespace_named("bookshop"));
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/stages/stages.yaml");
    let run =
        |verb: &str, more: &str| ns.command(verb).args(["--stages", example]).args(more).run().assert_success().clone();
    let (crd, home) = ("crd/books.bookshop.example.org", "namespace/bookshop");

    let preview = run("ordered-apply", "--dry-run");
    preview.assert_result("book/moby-dick", "created");
    assert_eq!(preview.stderr.lines().filter(|line| line.contains("create ") && line.ends_with(home)).count(), 1);
    assert!(!ns.exists(home));

    run("ordered-apply", "").assert_result(home, "created").assert_result("book/moby-dick", "created");
    assert_eq!(releases(&shop), ["catalog 1 deployed"]);
    assert_eq!(shop.get("deployment/catalog").at("status.readyReplicas"), 2);
    assert!(shop.has_ready_endpoint("frontend"));
    let dev = format!("--var-file {}", example.replace("stages.yaml", "dev.yaml"));
    assert_eq!(
        run("ordered-apply", &dev).assert_result("deployment/catalog", "configured").result("book/moby-dick"),
        None
    );
    run("wait-ready", "--timeout 0").assert_result("deployment/catalog", "ready");

    let removal = run("ordered-delete", "");
    removal.assert_result("book/moby-dick", "deleted").assert_result(home, "deleted").assert_never_printed("warning");
    assert_eq!(removal.count("gone"), 0);
    assert!(!ns.exists(home) && !ns.exists(crd));
    assert_eq!(run("ordered-delete", "").count("deleted"), 0);
    run("wait-gone", "--timeout 0").assert_result(home, "gone");
}
