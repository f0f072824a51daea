//! A node that runs nothing. It reports what a kubelet and a volume provisioner would.

pub(crate) mod complaint;
mod pod;
mod references;
pub(crate) mod script;
mod status;
mod volumes;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};
use std::{io, iter, thread};

use jiff::Timestamp;
use serde_json::{Value, json};

use self::pod::{Pod, has_come};
use self::script::Script;
use crate::edit::Fields;
use crate::wait::{PATIENCE, within};
use crate::watch::{Change, Event, Watch};
use crate::wire::client::Client;
use crate::wire::message::{Request, Response};

pub const NODE_NAME: &str = "simulated";
pub(crate) const PROVISIONER: &str = "node.example.test/volumes";
/// Only a name for the egress socket: nothing listens there, and nothing dials it.
pub(crate) const KUBELET_ADDRESS: &str = "127.0.0.1:10250";

const WORKERS: usize = 4;
const HEARTBEAT: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(200);

enum Message {
    Pod(Event),
    /// The script for this namespace has changed.
    Review(String),
}

#[derive(Clone)]
pub(crate) struct Node {
    client: Client,
    script: Script,
    running: Arc<AtomicBool>,
    joined: Arc<Once>,
    workers: Vec<Sender<Message>>,
}

impl Node {
    pub fn new(client: Client) -> Self {
        let (script, running) = (Script::default(), Arc::<AtomicBool>::default());
        let worker = |_| {
            let (sender, messages) = mpsc::channel();
            let (client, script, running) = (client.clone(), script.clone(), running.clone());
            thread::spawn(move || work(&messages, &client, &script, &running));
            sender
        };
        let workers = (0..WORKERS).map(worker).collect();
        Self { client, script, running, joined: Arc::new(Once::new()), workers }
    }

    /// A stopped node sends no heartbeat and leaves its Pods as they are.
    pub fn set_running(&self, running: bool) {
        self.running.store(running, Ordering::SeqCst);
        if running {
            self.joined.call_once(|| self.join());
            self.heartbeat();
        }
    }

    fn join(&self) {
        let labels =
            json!({"kubernetes.io/hostname": NODE_NAME, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"});
        register(&self.client, "/api/v1/nodes", &json!({"metadata": {"name": NODE_NAME, "labels": labels}}));
        let workers = self.workers.clone();
        let dispatch = move |event: Event| {
            if event.object["spec"]["nodeName"] == NODE_NAME {
                let worker = event.object.uid().bytes().map(usize::from).sum::<usize>() % WORKERS;
                let _ = workers[worker].send(Message::Pod(event));
            }
        };
        let watches = (
            Watch::start(self.client.clone(), || Some("/api/v1/pods".into()), dispatch),
            volumes::provide(&self.client),
        );
        let node = self.clone();
        thread::spawn(move || {
            let _watches = watches;
            // Until this thread holds the last handle.
            while Arc::strong_count(&node.joined) > 1 {
                thread::sleep(HEARTBEAT);
                if node.running.load(Ordering::SeqCst) {
                    node.heartbeat();
                }
            }
        });
    }

    fn heartbeat(&self) {
        let room = json!({"cpu": "10000", "memory": "100Ti", "ephemeral-storage": "100Ti", "pods": "100000"});
        let (host, port) = KUBELET_ADDRESS.split_once(':').unwrap();
        let status = json!({"status": {
            "capacity": room, "allocatable": room,
            "addresses": [{"type": "InternalIP", "address": host}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": port.parse::<u16>().unwrap()}},
            "conditions": [
                {"type": "Ready", "status": "True", "reason": "KubeletReady", "message": "", "lastHeartbeatTime": now()},
            ],
        }});
        let _ = self.client.write("PATCH", &format!("/api/v1/nodes/{NODE_NAME}/status"), &status);
    }

    fn review(&self, namespace: &str) {
        for worker in &self.workers {
            let _ = worker.send(Message::Review(namespace.into()));
        }
    }

    /// The kubelet's `/containerLogs/NAMESPACE/POD/CONTAINER`.
    pub fn log_server(&self) -> impl Fn(&Request) -> Response + Send + Sync + 'static {
        let (client, script) = (self.client.clone(), self.script.clone());
        move |request| {
            let pod = match request.path.split('/').collect::<Vec<_>>()[..] {
                ["", "containerLogs", namespace, pod, _] => {
                    client.fetch(&format!("/api/v1/namespaces/{namespace}/pods/{pod}"))
                }
                _ => None,
            };
            let Some(pod) = pod else { return Response::text(404, "not found") };
            let is_stamped = request.parameter("timestamps").is_some_and(|wanted| wanted == "true");
            let stamp = if is_stamped { format!("{} ", pod.text("metadata.creationTimestamp")) } else { String::new() };
            let lines: Vec<_> = script.log(&pod).lines().map(|line| format!("{stamp}{line}\n")).collect();
            let wanted = request.parameter("tailLines").and_then(|count| count.parse().ok()).unwrap_or(lines.len());
            Response::text(200, lines[lines.len().saturating_sub(wanted)..].concat())
        }
    }
}

fn work(messages: &Receiver<Message>, client: &Client, script: &Script, running: &AtomicBool) {
    let mut pods: HashMap<String, (Pod, Option<Instant>)> = HashMap::new();
    loop {
        let next = pods.values().filter_map(|(_, due)| *due).min();
        let first = match messages.recv_timeout(next.map_or(PATIENCE, |due| due - Instant::now())) {
            Err(RecvTimeoutError::Disconnected) => return,
            other => other.ok(),
        };
        for message in first.into_iter().chain(iter::from_fn(|| messages.try_recv().ok())) {
            match message {
                Message::Pod(Event { change: Change::Deleted, object }) => drop(pods.remove(object.uid())),
                Message::Pod(Event { object, .. }) => {
                    let (pod, due) = pods.entry(object.uid().into()).or_insert_with(|| (Pod::new(Value::Null), None));
                    (pod.object, *due) = (object, Some(Instant::now()));
                }
                Message::Review(namespace) => {
                    let affected =
                        pods.values_mut().filter(|(pod, _)| pod.object["metadata"]["namespace"] == namespace);
                    affected.for_each(|(_, due)| *due = Some(Instant::now()));
                }
            }
        }
        for (pod, due) in pods.values_mut().filter(|(_, due)| has_come(*due)) {
            let advanced = running.load(Ordering::SeqCst).then(|| pod.advance(client, script).ok()).flatten();
            *due = advanced.unwrap_or(Some(Instant::now() + RETRY));
        }
    }
}

fn now() -> String {
    format!("{:.0}", Timestamp::now())
}

/// Fails if asking again could give another answer.
fn settled(response: io::Result<Response>) -> io::Result<Response> {
    match response? {
        Response { status: status @ (429 | 500..), .. } => Err(io::Error::other(format!("HTTP {status}"))),
        response => Ok(response),
    }
}

/// Creates `object` unless it exists, waiting out an absent API server.
fn register(client: &Client, collection: &str, object: &Value) {
    within(PATIENCE, || settled(client.write("POST", collection, object)).is_ok());
}
