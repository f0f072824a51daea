//! `make bench`: the plugins beside kubectl, helm, helmfile, kapp and another build of themselves.
//!
//! Each row has a new cluster and each run that writes a new namespace, reached through a TCP relay that adds the round
//! trip, counts bytes, and leaves TLS and HTTP/2 alone. The tools take turns, and the peers' caches are warm. A time runs
//! from starting kubectl to its exit, or from the last change, the deadline or the signal. Requests are counted in a
//! separate run, and the plugins' CPU time and peak memory are taken in another, without kubectl in front.

#[cfg(unix)]
mod bulk;
#[cfg(unix)]
mod contest;
#[cfg(unix)]
mod meter;
#[cfg(unix)]
mod options;
#[cfg(unix)]
mod platform;
#[cfg(unix)]
mod report;
#[cfg(unix)]
mod rows;
#[cfg(unix)]
mod tool;
#[cfg(unix)]
mod trial;
#[cfg(unix)]
mod workload;

#[cfg(unix)]
fn main() -> Result<(), String> {
    use clap::Parser;

    meter::serve_if_asked();
    let options = options::Options::parse();
    if cfg!(debug_assertions) {
        eprintln!("warning: this is a debug build, whose figures mean nothing");
    }
    let mut report = report::Report::start();
    for &row in &options.rows {
        match row {
            options::Row::Platform => platform::measure(&options, &mut report),
            options::Row::Stages => platform::measure_growth(&mut report),
            _ => rows::measure(row, &options, &mut report),
        }
    }
    report.finish()
}

#[cfg(not(unix))]
fn main() -> Result<(), &'static str> {
    Err("the test cluster needs Unix")
}
