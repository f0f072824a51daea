//! What the words in a status mean, however they are joined: `CreateFailed`, `CREATE_FAILED`, `create failed`.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Meaning {
    Trouble,
    Busy,
    Resting,
    Good,
}

const TROUBLE: &str = "aborted backoff blocked broken conflict conflicted crash crashed crashing critical degraded \
    denied disconnected down err error errored errors exceeded expired fail failed failing failure fatal faulted \
    forbidden incomplete insufficient invalid lost misconfigured mismatch missing offline red refused rejected \
    stalled stuck timeout unable unauthorized unavailable unbound unhealthy unknown unreachable unready unrecoverable \
    unschedulable unsuccessful unsupported warning yellow";

const BUSY: &str = "activating allocating applying attaching awaiting binding booting bootstrapping building cloning \
    configuring connecting creating deleting deploying downloading draining expanding finalizing importing init \
    initialising initializing initiating inprogress installing issuing joining launching loading migrating modifying \
    pending preparing processing progress progressing promoting provisioning pulling queued rebooting reconciling \
    recovering registering requested resizing restarting restoring resuming retrying rolling scaling scheduling \
    starting stopping submitted syncing terminating updating upgrading validating verifying waiting";

const RESTING: &str = "hibernated paused stopped suspended";

const GOOD: &str = "accepted active admitted applied available bound complete completed configured connected created \
    deployed done established exists finished green healthy initialized installed ok online programmed provisioned \
    ready reconciled resolved running stable succeeded success successful successfully synced up valid";

/// True ones that say that an aspect works, and that a working object has no reason to leave false.
const ESSENTIAL: &str = "accepted admitted applied available complete completed deployed established healthy \
    initialized installed programmed provisioned ready reconciled resolved succeeded success successful synced valid \
    validated";

/// After "not", any other word means trouble: `NotFound`, but `NotRequired`.
const OPTIONAL: &str = "applicable changed enabled managed necessary needed required used";

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

pub(super) fn split(text: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut letters = text.chars().peekable();
    let mut previous = ' ';
    while let Some(letter) = letters.next() {
        let ends_acronym = previous.is_uppercase() && letters.peek().is_some_and(|next| next.is_lowercase());
        if letter.is_uppercase() && (previous.is_lowercase() || ends_acronym) {
            spaced.push(' ');
        }
        spaced.push(if letter.is_alphanumeric() { letter.to_ascii_lowercase() } else { ' ' });
        previous = letter;
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

fn of_word(word: &str) -> Option<Meaning> {
    let lists =
        [(TROUBLE, Meaning::Trouble), (BUSY, Meaning::Busy), (RESTING, Meaning::Resting), (GOOD, Meaning::Good)];
    lists.into_iter().find(|(list, _)| is_among(list, word)).map(|(_, meaning)| meaning)
}

fn is_negation(word: &str) -> bool {
    is_among("no non not without", word)
}

/// The worst that a phrase says, unless it ends well: `ProvisioningSucceeded` is not busy.
pub(super) fn meaning(text: &str) -> Option<Meaning> {
    let words = split(text);
    if words.concat() == "outofsync" {
        return Some(Meaning::Busy);
    }
    let mut meanings = Vec::new();
    let mut is_negated = false;
    let has_not = words.iter().any(|word| word == "not");
    for word in &words {
        match (of_word(word), is_negated) {
            (Some(Meaning::Good), true) => meanings.push(Meaning::Trouble),
            (None, true) if has_not && word != "yet" && !is_among(OPTIONAL, word) => meanings.push(Meaning::Trouble),
            (Some(_), true) | (None, _) => {}
            (Some(meaning), false) => meanings.push(meaning),
        }
        is_negated = is_negation(word) || (is_negated && word == "yet");
    }
    let has_ended =
        words.last().is_some_and(|last| is_among("complete completed done finished succeeded successful", last));
    meanings.into_iter().filter(|meaning| !(has_ended && *meaning == Meaning::Busy)).min()
}

/// What a condition of this type says when it is true. English mostly puts that last: `DatabaseReady`, `SyncFailed`.
pub(super) fn of_condition(kind: &str) -> Option<Meaning> {
    let words = split(kind);
    let (last, rest) = words.split_last()?;
    let is_negated = rest.iter().any(|word| is_negation(word));
    match of_word(last) {
        _ if is_among(ESSENTIAL, last) => Some(if is_negated { Meaning::Trouble } else { Meaning::Good }),
        _ if is_negated || last == "warning" => None,
        Some(Meaning::Good) => None,
        Some(meaning) => Some(meaning),
        None if is_among("error failed invalid", &words[0]) => Some(Meaning::Trouble),
        None => is_among("ready resolved", &words[0]).then_some(Meaning::Good),
    }
}

pub(super) fn is_about_readiness(kind: &str) -> bool {
    split(kind).iter().any(|word| is_among("available healthy ready", word))
}

/// Whether a reason says that there was nothing to do: `NotRequired`, `NoUpgradeNeeded`, `BackupDisabled`.
pub(super) fn says_not_needed(reason: &str) -> bool {
    let words = split(reason);
    let is_negated = words.iter().any(|word| is_negation(word));
    let is_last_among = |list: &str| words.last().is_some_and(|last| is_among(list, last));
    is_last_among("disabled skipped unnecessary")
        || (is_negated && is_last_among("applicable enabled necessary needed required used"))
}

/// Whether a field's name says that it holds a state: `currentPhase`, `healthStatus`.
pub(super) fn names_a_state(key: &str) -> bool {
    !is_not_about_now(key) && split(key).last().is_some_and(|last| is_among("health phase state status", last))
}

/// Whether a field's name says that it holds an error: `errors`, `failureMessage`.
pub(super) fn names_an_error(key: &str) -> bool {
    split(key).first().is_some_and(|first| is_among("error errors failure", first))
}

/// Whether a field holds the past or a wish. The operator's last pass over the object is its present.
pub(super) fn is_not_about_now(key: &str) -> bool {
    let words = split(key);
    let has = |list| words.iter().any(|word| is_among(list, word));
    has("desired history old previous spec target") || (has("last") && !has("operation reconcile reconciliation"))
}
