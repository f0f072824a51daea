//! Two Markdown tables: each measurement as it is taken, and then the targets.

use std::time::Duration;

use crate::options::Row;
use crate::platform;
use crate::tool::Tool;

#[derive(Clone, Copy)]
pub struct Counts {
    pub requests: usize,
    pub writes: usize,
}

pub struct Measurement {
    pub row: Row,
    pub label: String,
    pub grown_from: Option<String>,
    pub round_trip: u64,
    pub tool: Tool,
    pub command: &'static str,
    pub times: Vec<Duration>,
    pub cpu: Option<Duration>,
    pub peak_kib: Option<u64>,
    /// Both ways, with TLS.
    pub bytes: u64,
    pub counts: Option<Counts>,
}

impl Measurement {
    pub fn blank(row: Row, label: &str, round_trip: u64, tool: Tool, command: &'static str) -> Self {
        Self {
            row,
            label: label.into(),
            grown_from: None,
            round_trip,
            tool,
            command,
            times: Vec::new(),
            cpu: None,
            peak_kib: None,
            bytes: 0,
            counts: None,
        }
    }
    fn milliseconds(&self) -> f64 {
        let mut times = self.times.clone();
        times.sort();
        (times[(times.len() - 1) / 2] + times[times.len() / 2]).as_secs_f64() * 500.0
    }

    fn mebibytes(&self) -> Option<f64> {
        self.peak_kib.map(|peak| peak as f64 / 1024.0)
    }

    fn is_comparable_to(&self, other: &Self) -> bool {
        self.label == other.label && self.round_trip == other.round_trip
    }
}

pub struct Report {
    measurements: Vec<Measurement>,
    failures: usize,
}

enum Limit {
    AtMost(f64),
    AtLeast(f64),
}

impl Report {
    pub fn start() -> Self {
        println!(
            "| Work | Round trip | Tool | Median | Against ours | Runs | Requests | Writes | Bytes | CPU | Peak memory |"
        );
        println!("|---|--:|---|--:|--:|--:|--:|--:|--:|--:|--:|");
        Self { measurements: Vec::new(), failures: 0 }
    }

    pub fn add(&mut self, new: Measurement, outcome: Result<(), String>) {
        let build = if new.tool == Tool::Baseline { " (baseline)" } else { "" };
        let start = format!("| {} | {} ms | `{}`{build}", new.label, new.round_trip, new.command);
        if let Err(cause) = outcome {
            println!("{start} | failed | | | | | | | |");
            eprintln!("{cause}");
            self.failures += 1;
            return;
        }
        let ours = self.measurements.iter().find(|old| old.tool == Tool::Ours && old.is_comparable_to(&new));
        let cells = [
            Some(format!("{:.0} ms", new.milliseconds())),
            ours.map(|ours| format!("{:.2}×", new.milliseconds() / ours.milliseconds())),
            Some(new.times.len().to_string()),
            new.counts.map(|counts| counts.requests.to_string()),
            new.counts.map(|counts| counts.writes.to_string()),
            Some(format!("{} kB", new.bytes / 1000)),
            new.cpu.map(|cpu| format!("{} ms", cpu.as_millis())),
            new.mebibytes().map(|peak| format!("{peak:.1} MiB")),
        ];
        println!("{start} | {} |", cells.map(Option::unwrap_or_default).join(" | "));
        self.measurements.push(new);
    }

    pub fn finish(self) -> Result<(), String> {
        println!("\n| Work | Round trip | Figure | Measured | Target | Met |\n|---|--:|---|--:|---|---|");
        self.measurements.iter().filter(|it| it.tool == Tool::Ours).for_each(|ours| self.judge(ours));
        println!("\nThe plugins are timed through kubectl; their CPU time and peak memory are from a run without it.");
        if self.failures == 0 { Ok(()) } else { Err(format!("{} measurements failed", self.failures)) }
    }

    /// Prints each target for which the tools that it names were measured.
    fn judge(&self, ours: &Measurement) {
        let line = |figure: &str, value: Option<f64>, limit: Limit| {
            let Some(value) = value else { return };
            let (target, is_met) = match limit {
                Limit::AtMost(limit) => (format!("at most {limit}"), value <= limit),
                Limit::AtLeast(limit) => (format!("at least {limit}"), value >= limit),
            };
            let verdict = if is_met { "yes" } else { "**no**" };
            println!("| {} | {} ms | {figure} | {value:.2} | {target} | {verdict} |", ours.label, ours.round_trip);
        };
        let others = || self.measurements.iter().filter(|other| other.is_comparable_to(ours));
        let of = |tool: Tool| others().find(|other| other.tool == tool);
        let time_over = |other: &Measurement| ours.milliseconds() / other.milliseconds();
        let memory_over = |other: &Measurement| Some(ours.mebibytes()? / other.mebibytes()?);
        let speed_up = |tool: Tool| of(tool).map(|other| 1.0 / time_over(other));

        if let Some(smaller) = self.measurements.iter().find(|it| {
            it.tool == Tool::Ours && it.round_trip == ours.round_trip && Some(&it.label) == ours.grown_from.as_ref()
        }) {
            let limit = if matches!(ours.row, Row::Crowded | Row::Large) { 1.5 } else { 12.0 };
            if matches!(ours.row, Row::Scale | Row::Crowded) {
                line("Time over the smaller case's", Some(time_over(smaller)), Limit::AtMost(limit));
            }
            let cpu_over = ours.cpu.zip(smaller.cpu).map(|(ours, smaller)| ours.div_duration_f64(smaller));
            line("CPU over the smaller case's", cpu_over, Limit::AtMost(12.0));
            let counts = ours.counts.zip(smaller.counts).filter(|_| ours.row == Row::Stages);
            line(
                "Requests over the smaller case's",
                counts.map(|(ours, smaller)| ours.requests as f64 / smaller.requests as f64),
                Limit::AtMost(12.0),
            );
            line("Memory over the smaller case's", memory_over(smaller), Limit::AtMost(limit));
        }
        match (ours.row, ours.round_trip) {
            (Row::Gone | Row::Ready, _) => line("Milliseconds", Some(ours.milliseconds()), Limit::AtMost(100.0)),
            (Row::Unready, _) => {
                line("Milliseconds", Some(ours.milliseconds()), Limit::AtMost(500.0));
                line("Seconds of CPU", ours.cpu.map(|cpu| cpu.as_secs_f64()), Limit::AtMost(2.0));
            }
            (Row::Platform, round_trip) => {
                let least = match ours.label.as_str() {
                    _ if round_trip != 50 => 1.0,
                    platform::UNCHANGED => 5.0,
                    platform::CHANGE => 3.0,
                    _ => 2.0,
                };
                line("Speed over helmfile's", speed_up(Tool::Helmfile), Limit::AtLeast(least));
                line("Time over the floor's", of(Tool::Floor).map(time_over), Limit::AtMost(1.5));
            }
            (Row::One, _) | (_, 0) => {
                let worst = others().filter(|other| !other.tool.is_plugin()).map(time_over).reduce(f64::max);
                line("Time over the fastest peer's", worst, Limit::AtMost(1.0));
            }
            (Row::Deploy, 50) => line("Speed over helm's", speed_up(Tool::Helm), Limit::AtLeast(120.0)),
            (Row::Prometheus, 50) => {
                line("Speed over server-side kubectl's", speed_up(Tool::KubectlSsa), Limit::AtLeast(20.0));
                let bytes_over = of(Tool::KubectlSsa).map(|kubectl| ours.bytes as f64 / kubectl.bytes as f64);
                line("Bytes over server-side kubectl's", bytes_over, Limit::AtMost(0.25));
            }
            (Row::Reapply, 50) => {
                line("Speed over server-side kubectl's", speed_up(Tool::KubectlSsa), Limit::AtLeast(40.0))
            }
            (Row::Small, 50) => {
                line("Speed over server-side kubectl's", speed_up(Tool::KubectlSsa), Limit::AtLeast(4.0))
            }
            (Row::Delete, 50) => line("Speed over kubectl's", speed_up(Tool::Kubectl), Limit::AtLeast(25.0)),
            _ => {}
        }
        if matches!(ours.row, Row::Reapply | Row::Prometheus) {
            line("Write requests", ours.counts.map(|counts| counts.writes as f64), Limit::AtMost(0.0));
        }
        let kubectl = [Tool::Kubectl, Tool::KubectlSsa].into_iter().filter_map(of);
        line("Memory over kubectl's", kubectl.filter_map(memory_over).reduce(f64::max), Limit::AtMost(0.5));
    }
}
