//! A real Kubernetes control plane on loopback, with a simulated node, and the vocabulary of the tests that use it.
//! `docs/testing.md` is the guide.
#![cfg(unix)]

mod catalog;
mod cluster;
mod control_plane;
mod data;
mod edit;
mod external;
mod kubeconfig;
mod namespace;
mod node;
mod objects;
mod play;
mod run;
mod scratch;
mod tools;
mod wait;
mod watch;
mod wire;

pub use serde_json::{Value, json};

pub use self::cluster::{Cluster, Exclusive};
pub use self::control_plane::Part;
pub use self::data::real_manifests;
pub use self::edit::{Edit, Fields};
pub use self::namespace::{Namespace, Target};
pub use self::node::NODE_NAME;
pub use self::node::complaint::Complaint;
pub use self::node::script::{Fate, Override, Step};
pub use self::objects::*;
pub use self::play::backend::Backend;
pub use self::play::files::FileServer;
pub use self::play::link::SlowLink;
pub use self::play::proxy::Proxy;
pub use self::play::recorder::Recorder;
pub use self::run::Invocation;
pub use self::run::finished::Finished;
pub use self::run::input::{Args, Manifests};
pub use self::run::running::{Running, Signal};
pub use self::tools::{announce, directory_of, plugins_beside_example, tool, tool_directories};
pub use self::wait::{Outcome, PATIENCE, eventually};
pub use self::watch::{Change, Event, Watch};
pub use self::wire::message::{Request, Response};
