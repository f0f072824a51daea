//! Runs the commands in the README and the recipes: every `sh` block, and every target of every `make` block.
//! The guide's `console` blocks must also print what they show.

use std::path::Path;

use crate::support::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Each fenced block's language and text.
pub fn blocks(page: &str) -> Vec<(String, String)> {
    let text = std::fs::read_to_string(Path::new(ROOT).join(page)).unwrap();
    let fenced = text.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.split_once('\n')).map(|(language, text)| (language.into(), text.into())).collect()
}

#[test]
fn the_commands_in_the_readme_and_the_recipes_work() {
    // The examples have fixed names.
    let cluster = exclusive_cluster();
    let ns = cluster.namespace();

    for page in ["README.md", "docs/recipes.md"] {
        let mut commands = 0;
        for (language, text) in blocks(page) {
            let script = match language.as_str() {
                "sh" => format!("set -e\n{text}"),
                "make" => {
                    let targets =
                        text.lines().filter(|line| !line.starts_with('\t')).filter_map(|line| line.split_once(':'));
                    let targets: Vec<&str> = targets.map(|(target, _)| target).collect();
                    format!("make -f {} {}", ns.file("Makefile", text.as_bytes()), targets.join(" "))
                }
                _ => continue,
            };
            ns.shell(&script).current_dir(ROOT).env("TMPDIR", ns.directory()).run().assert_success();
            commands += 1;
        }
        assert!(commands > 0, "{page} has no commands");
        assert!(!ns.exists("namespace/shop"), "{page} leaves the shop behind");
    }
}

#[test]
fn the_recipe_for_old_previews_deletes_only_those() {
    let cluster = exclusive_cluster();
    let ns = cluster.namespace();
    let (_, recipe) = blocks("docs/recipes.md").into_iter().find(|(_, text)| text.contains("DAYS")).unwrap();
    for name in ["pr-7", ns.name()] {
        ns.run("ordered-apply", format!("-n {name} --applyset web --create-namespace"), config_map("a"))
            .assert_success();
    }
    ns.shell(&recipe).run().assert_success();
    assert!(ns.exists("namespace/pr-7"));
    ns.shell(&recipe).env("DAYS", "-1").run().assert_success();
    assert!(!ns.exists("namespace/pr-7") && ns.exists("configmap/a"));
}

#[test]
fn the_recipes_workflow_passes_actionlint() {
    let ns = cluster().namespace();
    let (_, workflow) = blocks("docs/recipes.md").into_iter().find(|(language, _)| language == "yaml").unwrap();
    let file = ns.file("deploy.yaml", workflow);
    ns.program(directory_of("actionlint", "1.7").join("actionlint")).args([file.as_str()]).run().assert_success();
}

/// A `console` block's commands, each with the lines below it. A command goes on while its lines end in `\` or it
/// has an open loop.
fn transcript(block: &str) -> Vec<(String, Vec<String>)> {
    let mut steps: Vec<(String, Vec<String>)> = Vec::new();
    let is_open =
        |command: &str| command.ends_with('\\') || (command.starts_with("for ") && !command.ends_with("done"));
    for line in block.lines() {
        match (line.strip_prefix("$ "), steps.last_mut()) {
            (Some(command), _) => steps.push((command.into(), Vec::new())),
            (None, Some((command, _))) if is_open(command) => *command += &format!("\n{line}"),
            (None, last) => last.expect("a command first").1.push(line.into()),
        }
    }
    steps
}

fn digest(lines: &[String]) -> Option<String> {
    let mut words = lines.iter().flat_map(|line| line.split(|it: char| !it.is_ascii_alphanumeric()));
    words.rfind(|word| word.len() >= 12 && word.bytes().all(|byte| byte.is_ascii_hexdigit())).map(String::from)
}

/// The lines in order of their text, without progress and without what differs from run to run.
fn comparable(lines: &[String]) -> Vec<String> {
    let steady = |word: &str| {
        let bare = word.trim_end_matches([':', ',', '.']);
        let is_time = bare.starts_with(|it: char| it.is_ascii_digit()) && bare.contains(['s', ':', '-']);
        let is_made_up = bare.trim_start_matches("job.batch/").starts_with("web-") || digest(&[bare.into()]).is_some();
        if is_time || is_made_up { "*".into() } else { word.to_owned() }
    };
    let lines = lines.iter().map(|line| Vec::from_iter(line.split_whitespace().map(steady)).join(" "));
    let mut lines = Vec::from_iter(lines);
    lines.sort();
    lines
}

/// How long a wait takes decides whether it gets a line, and on a terminal it gets none.
fn without_progress(output: &str) -> Vec<String> {
    let mut is_progress = false;
    let is_kept = |line: &&str| {
        let starts = ["waiting for ", "still waiting for ", "cause: ", "failing: "];
        is_progress = starts.iter().any(|start| line.starts_with(start)) || (is_progress && line.starts_with("  "));
        !is_progress
    };
    output.lines().filter(is_kept).map(|line| line.trim_end().into()).collect()
}

/// After a change of wording, the guide with today's output is in `target/tmp/guide.md`.
#[test]
fn the_guide_shows_what_its_commands_print() {
    let second = exclusive_cluster();
    let (staging, production) = (cluster().namespace(), second.namespace());
    let web = cluster().namespace_named("web");
    let _node = [web.lack_image("nginx:1.82-alpine"), web.print("web-", "hello")];
    let kubeconfigs = [("staging", &staging), ("production", &production)].map(|(name, ns)| {
        let text = std::fs::read_to_string(ns.kubeconfig()).unwrap();
        let text = text.replace(": test\n", &format!(": {name}\n")).replace(ns.name(), "default");
        staging.directory().join(staging.file(name, text))
    });
    let kubeconfigs = std::env::join_paths(kubeconfigs).unwrap();

    let mut page = std::fs::read_to_string(Path::new(ROOT).join("docs/guide.md")).unwrap();
    let (mut rest_from, mut outdated) = (0, Vec::new());
    let mut digests: Option<(String, String)> = None;
    for (_, block) in blocks("docs/guide.md").into_iter().filter(|(language, _)| language == "console") {
        let (mut code, mut today) = (0, String::new());
        for (command, shown) in transcript(&block) {
            let command = digests.iter().fold(command, |command, (shown, real)| command.replace(shown, real));
            assert!(code == 0 || command == "echo $?", "the guide hides a failure before `{command}`");
            let run = staging.shell(&format!("exec 2>&1; (exit {code}); {command}"));
            let run = run.current_dir(ROOT).env("KUBECONFIG", &kubeconfigs).run();
            let printed = without_progress(&run.stdout);
            if command.contains("ordered-diff") {
                digests = digest(&printed).map(|real| (digest(&shown).unwrap_or("DIGEST".into()), real));
            }
            today += &printed.iter().fold(format!("$ {command}\n"), |text, line| text + line + "\n");
            outdated.extend((comparable(&shown) != comparable(&printed)).then_some(command));
            code = run.code;
        }
        assert_eq!(code, 0, "the guide hides a failure in:\n{today}");
        let start = rest_from + page[rest_from..].find(&block).unwrap();
        page.replace_range(start..start + block.len(), &today);
        rest_from = start + today.len();
    }
    std::fs::write(Path::new(env!("CARGO_TARGET_TMPDIR")).join("guide.md"), page).unwrap();
    assert!(outdated.is_empty(), "these print something else, as target/tmp/guide.md shows: {outdated:#?}");
    assert!(!staging.exists("namespace/pr-42"));
}

#[test]
fn every_link_between_pages_leads_somewhere() {
    let pages = std::fs::read_dir(Path::new(ROOT).join("docs")).unwrap().map(|entry| entry.unwrap().path());
    for page in
        pages.filter(|page| page.extension().is_some_and(|it| it == "md")).chain([Path::new(ROOT).join("README.md")])
    {
        let text = std::fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.parent().unwrap().join(file) };
            let has_anchor = || {
                let slug = |heading: &str| {
                    let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
                    words.replace(|it: char| !it.is_alphanumeric() && it != '-', "")
                };
                let text = std::fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && slug(line) == anchor)
            };
            assert!(target.exists() && (anchor.is_empty() || has_anchor()), "{} links to {link}", page.display());
        }
    }
}
