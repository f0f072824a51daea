//! Black-box tests: every plugin runs through real kubectl against a real control plane.
#![cfg(unix)]

mod apply;
mod charts;
mod ci;
mod completion;
mod config;
mod connection;
mod containers;
mod delete;
mod diagnosis;
mod diff;
mod docs;
mod faults;
mod gone;
mod harness;
mod help;
mod marks;
mod plan;
mod pods;
mod prune;
mod ready;
mod recreate;
mod release;
mod rollback;
mod run_job;
mod safety;
mod stages;
mod support;
