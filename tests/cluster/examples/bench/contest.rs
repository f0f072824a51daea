//! One workload, measured with each tool in turn, so that a drift in the cluster's speed hits them all alike.

use std::path::Path;
use std::time::{Duration, Instant};

use test_cluster::SlowLink;

use crate::meter::Reading;
use crate::options::{Options, Row};
use crate::report::{Counts, Measurement, Report};
use crate::tool::Tool;
use crate::trial::{Lab, Launch, Trial};
use crate::workload::{Input, Work, Workload, small};

pub struct Contest<'a> {
    pub lab: &'a Lab,
    pub row: Row,
    pub workload: &'a Workload,
    pub options: &'a Options,
}

struct Entry {
    measurement: Measurement,
    outcome: Result<(), String>,
    spent: Duration,
}

impl Contest<'_> {
    fn takes_part(&self, tool: Tool) -> bool {
        let is_compared = match self.row {
            Row::Small | Row::Prometheus | Row::Review => tool == Tool::KubectlSsa,
            Row::Apply | Row::Reapply | Row::Delete | Row::One | Row::Gone | Row::Ready | Row::Deploy => true,
            _ => false,
        };
        match tool {
            Tool::Ours => true,
            Tool::Baseline => self.options.baseline.is_some(),
            _ => is_compared && tool.is_installed() && tool.command(self.workload.work).is_some(),
        }
    }

    pub fn hold(&self, report: &mut Report) {
        let Self { lab, workload, options, .. } = *self;
        let tools = Vec::from_iter(options.tools.iter().copied().filter(|&tool| self.takes_part(tool)));
        let standing = match workload.changes_nothing().then(|| lab.prepare(workload, Tool::Ours)).transpose() {
            Ok(standing) => standing,
            Err(cause) => return report.add(self.blank(Tool::Ours, 0), Err(cause)),
        };
        let standing = standing.as_ref();
        let count = |&tool: &Tool| (!options.no_counts).then(|| self.count(standing, tool)).transpose();
        let counts = Vec::from_iter(tools.iter().map(count));
        for &round_trip in &options.round_trips {
            let link = lab.base.slow_link(round_trip);
            let enter = |(&tool, counts): (&Tool, &Result<Option<Counts>, String>)| Entry {
                measurement: Measurement { counts: counts.clone().unwrap_or_default(), ..self.blank(tool, round_trip) },
                outcome: counts.clone().and_then(|_| self.warm_up(standing, tool, link.kubeconfig())),
                spent: Duration::ZERO,
            };
            let mut entries = Vec::from_iter(tools.iter().zip(&counts).map(enter));
            for _ in 0..options.repeats {
                let budget = Duration::from_secs(options.budget);
                for entry in entries.iter_mut().filter(|it| it.outcome.is_ok() && it.spent <= budget) {
                    let started = Instant::now();
                    entry.outcome = self.time(standing, &link, &mut entry.measurement);
                    entry.spent += started.elapsed();
                }
            }
            for Entry { mut measurement, outcome, .. } in entries {
                let outcome = outcome.and_then(|()| self.weigh(standing, &link, &mut measurement));
                report.add(measurement, outcome);
            }
        }
    }

    fn blank(&self, tool: Tool, round_trip: u64) -> Measurement {
        let Workload { label, work, grown_from, .. } = self.workload;
        let command = tool.command(*work).unwrap_or_default();
        Measurement { grown_from: grown_from.clone(), ..Measurement::blank(self.row, label, round_trip, tool, command) }
    }

    fn run(&self, standing: Option<&Trial>, tool: Tool, kubeconfig: &Path, launch: Launch) -> Result<Reading, String> {
        match standing {
            Some(trial) => {
                if matches!(self.workload.input, Input::Real(_)) {
                    trial.hand_to(tool)?;
                }
                trial.run(self.workload.work, tool, kubeconfig, launch)
            }
            None => self.lab.prepare(self.workload, tool)?.run(self.workload.work, tool, kubeconfig, launch),
        }
    }

    fn time(&self, standing: Option<&Trial>, link: &SlowLink, into: &mut Measurement) -> Result<(), String> {
        let before = link.bytes();
        let reading = self.run(standing, into.tool, link.kubeconfig(), Launch::AsAUser)?;
        into.times.push(reading.time);
        (into.cpu, into.bytes) = (Some(reading.cpu), link.bytes() - before);
        into.peak_kib = into.peak_kib.max(Some(reading.peak_kib));
        Ok(())
    }

    /// kubectl's own start would count as the plugin's CPU time and memory.
    fn weigh(&self, standing: Option<&Trial>, link: &SlowLink, into: &mut Measurement) -> Result<(), String> {
        if into.tool.is_plugin() {
            let reading = self.run(standing, into.tool, link.kubeconfig(), Launch::WithoutKubectl)?;
            (into.cpu, into.peak_kib) = (Some(reading.cpu), Some(reading.peak_kib));
        }
        Ok(())
    }

    /// Fills the discovery and schema caches, which are kept for each server address.
    fn warm_up(&self, standing: Option<&Trial>, tool: Tool, kubeconfig: &Path) -> Result<(), String> {
        let few = match self.workload.input {
            Input::Real(_) => return self.run(standing, tool, kubeconfig, Launch::AsAUser).map(drop),
            Input::Made(maker, count) if !tool.is_plugin() => Workload::new("", Work::Apply, maker, count.min(5)),
            _ => Workload::new("", Work::Apply, small, 1),
        };
        self.lab.prepare(&few, tool)?.run(Work::Apply, tool, kubeconfig, Launch::AsAUser).map(drop)
    }

    /// In a run of its own, since the counting proxy speaks HTTP/1.1 and takes time.
    fn count(&self, standing: Option<&Trial>, tool: Tool) -> Result<Counts, String> {
        let proxy = self.lab.base.recording_proxy();
        self.warm_up(standing, tool, proxy.kubeconfig())?;
        proxy.take_requests();
        self.run(standing, tool, proxy.kubeconfig(), Launch::AsAUser)?;
        Ok(Counts { requests: proxy.count(|_| true), writes: proxy.count(|request| request.is_write()) })
    }
}
