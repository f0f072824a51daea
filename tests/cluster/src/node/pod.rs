//! One Pod's life on the node.

use std::io;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::script::{Fate, Script, Step};
use super::status::Past;
use super::status::{Exit, SIGTERM_EXIT, State};
use super::{now, references, settled};
use crate::edit::Fields;
use crate::wire::client::Client;

pub(super) struct Pod {
    pub object: Value,
    ip: String,
    reported: Option<State>,
    /// The resourceVersion of our last report; an older `object` does not show it yet.
    reported_revision: u64,
    scheduled: Instant,
    started: Option<Instant>,
    crashed: Option<Instant>,
    next_try: Option<Instant>,
    /// The state is as reported, but its times are not.
    is_outdated: bool,
    past: Past,
    stopping: Option<Instant>,
}

/// When to look again, if no change comes first.
type Next = Option<Instant>;

impl Pod {
    pub fn new(object: Value) -> Self {
        static NEXT_IP: AtomicU32 = AtomicU32::new(Ipv4Addr::new(10, 244, 0, 1).to_bits());
        let ip = Ipv4Addr::from_bits(NEXT_IP.fetch_add(1, Ordering::Relaxed)).to_string();
        Self {
            object,
            ip,
            reported: None,
            reported_revision: 0,
            scheduled: Instant::now(),
            started: None,
            crashed: None,
            next_try: None,
            is_outdated: false,
            past: Past::default(),
            stopping: None,
        }
    }

    /// Reports whatever is due.
    pub fn advance(&mut self, client: &Client, script: &Script) -> io::Result<Next> {
        if self.object.is_terminating() {
            return self.stop(client, script);
        }
        if self.has_ended() {
            return Ok(None);
        }
        if let Some(crashed) = self.crashed {
            // As a kubelet does, it waits ever longer, and whatever has been mended meanwhile.
            let least = Duration::from_millis(100) * 2_u32.saturating_pow(self.past.restarts);
            let due = script.duration(&self.object, Step::Backoff).map(|time| crashed + time.max(least));
            if !has_come(due) {
                return self
                    .report(client, State::CrashLoop { container: self.inits(), exit: Exit::with(1) })
                    .map(|()| due);
            }
            (self.crashed, self.started, self.reported) = (None, None, None);
            self.past.restarts += 1;
        }
        let fate = script.fate(&self.object);
        if self.started.is_none() {
            let due = script.duration(&self.object, Step::Start).map(|time| self.scheduled + time);
            if !has_come(due) && matches!(fate, Fate::Kubelet(complaint) if complaint.is_rejection()) {
                return Ok(due);
            }
            if !has_come(due) {
                return self.report(client, State::Creating).map(|()| due);
            }
            if let Some(state) = references::obstacle(client, &self.object)? {
                // Ever more rarely, as a finished test leaves its Pods behind.
                let pause = (self.scheduled.elapsed() / 10).max(Duration::from_millis(100));
                return self.report(client, state).map(|()| Some(Instant::now() + pause));
            }
            match fate {
                Fate::ImageMissing => return self.report(client, State::NotPulled("not found")).map(|()| None),
                Fate::Kubelet(complaint) => return self.report(client, complaint.state(&self.object)).map(|()| None),
                Fate::InitStuck if self.inits() == 0 => return self.report(client, State::Creating).map(|()| None),
                Fate::InitStuck => return self.report(client, State::InitRunning).map(|()| None),
                Fate::InitCrash => return self.report(client, self.failure(0, Exit::with(1))).map(|()| None),
                _ => {}
            }
        }
        self.run(client, script, fate)
    }

    fn run(&mut self, client: &Client, script: &Script, fate: Fate) -> io::Result<Next> {
        if self.started.is_none() {
            let age = script.duration(&self.object, Step::Age).filter(|_| fate != Fate::Flaky).unwrap_or_default();
            self.past.started_at = format!("{:.0}", Timestamp::now() - age);
        }
        let started = *self.started.get_or_insert_with(Instant::now);
        let end = match fate {
            Fate::Flaky => {
                return self
                    .run_until_crash(client, script.duration(&self.object, Step::Run).map(|time| started + time));
            }
            Fate::Crash(code) => self.failure(self.inits(), Exit::with(code)),
            Fate::OutOfMemory => self.failure(self.inits(), Exit { code: 137, reason: "OOMKilled" }),
            Fate::Unready => return self.report(client, State::Running { ready: false }).map(|()| None),
            _ if self.restart_policy() == "Always" => {
                return self.report(client, State::Running { ready: true }).map(|()| None);
            }
            _ => State::Exited { container: self.inits(), exit: Exit::with(0) },
        };
        let due = script.duration(&self.object, Step::Run).map(|time| started + time);
        if has_come(due) && matches!(end, State::CrashLoop { .. }) {
            self.crash_again(client, end, started)
        } else if has_come(due) {
            self.report(client, end).map(|()| None)
        } else {
            self.report(client, State::Running { ready: true }).map(|()| due)
        }
    }

    /// A kubelet tries again ever more rarely, and each crash has a new time.
    fn crash_again(&mut self, client: &Client, crash: State, started: Instant) -> io::Result<Next> {
        if self.next_try.is_none() || has_come(self.next_try) {
            self.is_outdated = true;
            self.next_try = Some(Instant::now() + (started.elapsed() / 2).max(Duration::from_secs(5)));
        }
        self.report(client, crash).map(|()| self.next_try)
    }

    fn run_until_crash(&mut self, client: &Client, due: Next) -> io::Result<Next> {
        let ready = self.object.at("spec.containers.0.readinessProbe").is_null();
        self.report(client, State::Running { ready })?;
        if has_come(due) {
            let end = json!({"exitCode": 1, "reason": "Error", "startedAt": self.past.started_at, "finishedAt": now()});
            (self.past.last, self.crashed) = (Some(json!({"terminated": end})), Some(Instant::now()));
        }
        Ok(due)
    }

    fn stop(&mut self, client: &Client, script: &Script) -> io::Result<Next> {
        let since = *self.stopping.get_or_insert_with(Instant::now);
        let grace = self.object["metadata"]["deletionGracePeriodSeconds"].as_u64().unwrap_or_default();
        if !self.has_ended() {
            let due =
                script.duration(&self.object, Step::Stop).map(|time| since + time.min(Duration::from_secs(grace)));
            if !has_come(due) {
                return Ok(due);
            }
            self.report(client, State::Exited { container: self.inits(), exit: Exit::with(SIGTERM_EXIT) })?;
        }
        // With no grace left, only finalizers keep it.
        if grace > 0 {
            let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": self.object.uid()}});
            settled(client.write("DELETE", &self.path("pods", self.object.name()), &options))?;
        }
        Ok(None)
    }

    fn report(&mut self, client: &Client, state: State) -> io::Result<()> {
        let is_new = self.reported.as_ref() != Some(&state);
        // The node controller marks Pods unready while the node is silent.
        let overruled = self.object.revision() > self.reported_revision
            && state.is_ready()
            && self.object.condition("Ready") != "True";
        if !std::mem::take(&mut self.is_outdated) && !is_new && !overruled {
            return Ok(());
        }
        if let Some(event) = state.event(&self.object, &now()).filter(|_| is_new || overruled) {
            settled(client.write("POST", &self.path("events", ""), &event))?;
        }
        let status = state.status(&self.object, &self.ip, &self.past, &now());
        let patch = json!({"metadata": {"uid": self.object.uid()}, "status": status});
        let path = format!("{}/status?fieldManager=kubelet", self.path("pods", self.object.name()));
        self.reported_revision = settled(client.write("PATCH", &path, &patch))?.json().revision();
        self.reported = Some(state);
        Ok(())
    }

    fn failure(&self, container: usize, exit: Exit) -> State {
        match self.restart_policy() {
            "Never" => State::Exited { container, exit },
            _ => State::CrashLoop { container, exit },
        }
    }

    fn has_ended(&self) -> bool {
        matches!(self.reported, Some(State::Exited { .. } | State::Failed { .. }))
            || matches!(self.object.text("status.phase"), "Succeeded" | "Failed")
    }

    fn restart_policy(&self) -> &str {
        self.object.text("spec.restartPolicy")
    }

    fn inits(&self) -> usize {
        self.object.items("spec.initContainers").len()
    }

    fn path(&self, resource: &str, name: &str) -> String {
        let path = format!("/api/v1/namespaces/{}/{resource}/{name}", self.object.text("metadata.namespace"));
        path.trim_end_matches('/').into()
    }
}

pub(super) fn has_come(time: Next) -> bool {
    time.is_some_and(|time| time <= Instant::now())
}
