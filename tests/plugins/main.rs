//! Black-box tests: every plugin runs through real kubectl against a real control plane.
#![cfg(unix)]

mod apply;
mod charts;
mod completion;
mod config;
mod connection;
mod delete;
mod diagnosis;
mod diff;
mod docs;
mod faults;
mod gone;
mod harness;
mod marks;
mod plan;
mod prune;
mod ready;
mod recreate;
mod release;
mod rollback;
mod safety;
mod stages;
mod support;
