//! `-h`, `--help`, and text on a terminal of 80 columns.

use crate::support::*;

#[test]
fn the_short_help_fits_a_screen_and_names_only_flags_that_exist() {
    let ns = cluster().namespace();
    for plugin in PLUGINS {
        let [brief, whole] = ["-h", "--help"].map(|flag| ns.run(plugin, flag, ()).assert_success().stdout.clone());
        assert!(brief.lines().count() <= 24 && brief.lines().all(|line| line.chars().count() <= 80), "{brief}");
        assert!(brief.contains("Examples:") && whole.contains("--kubeconfig"));
        let (flags, _) = whole.split_once("Examples:").unwrap();
        let listed =
            brief.lines().filter(|line| line.starts_with("  -")).flat_map(|line| line.split([' ', ',', '=', ';']));
        for flag in listed.filter(|word| word.starts_with('-')) {
            assert!(flags.contains(&format!(" {flag}")), "{plugin} has no {flag}");
        }
    }
}

#[test]
fn errors_and_tables_wrap_at_words_on_a_terminal_and_stay_whole_in_a_log() {
    let ns = cluster().namespace();
    let set = format!("-n {ns} --applyset shop");
    let bad = ns.manifest_file(
        "bad.yaml",
        service("web").set("spec.ports.0.port", 99999).set("spec.ports.1.name", "Not A Name"),
    );
    let message = "a long message about the checkout, which was down for most of the afternoon because of a typo";
    ns.command("ordered-apply")
        .args(&set)
        .args(["--message", message])
        .manifests(config_map("a"))
        .run()
        .assert_success();
    for command in [
        format!("ordered-history {set}"),
        "ordered-apply -f bad.yaml".into(),
        "ordered-diff -f bad.yaml -o summary".into(),
    ] {
        let line = format!("stty cols 80 <&2; kubectl {command} --color=never >&2");
        let screen = ns.shell(&line).on_terminal().run().stderr.replace(&bad, "");
        assert!(
            screen.lines().count() > 3 && screen.lines().all(|line| line.trim_end().chars().count() <= 80),
            "{screen}"
        );
        let log = ns.shell(&format!("kubectl {command} 2>&1")).run().stdout;
        assert!(log.lines().any(|line| line.len() > 80));
        let is_whole =
            |word: &str| word.contains(char::is_numeric) || screen.to_lowercase().contains(&word.to_lowercase());
        assert!(log.split_whitespace().all(|word| is_whole(word) || word == "COMMIT" || word == "-"), "{screen}");
    }
}
