//! The rows of the table, each on a cluster of its own.

use test_cluster::*;

use crate::bulk;
use crate::contest::Contest;
use crate::options::{Options, Row};
use crate::report::Report;
use crate::trial::Lab;
use crate::workload::*;

pub fn measure(row: Row, options: &Options, report: &mut Report) {
    if matches!(row, Row::Prometheus | Row::Review)
        && std::env::var_os("LIFECYCLE_TEST_DATA").is_none_or(|path| path.is_empty())
    {
        return eprintln!("warning: a row with kube-prometheus is left out, as it needs LIFECYCLE_TEST_DATA");
    }
    let mut lab = Lab::start(options.baseline.clone());
    let mut run = |lab: &Lab, workload: &Workload| Contest { lab, row, workload, options }.hold(report);
    let mut tenfold = |lab: &Lab, label: &str, work: Work, maker: Maker, count: usize| {
        let of = |count: usize| Workload::new(label.replace("{}", &count.to_string()), work, maker, count);
        run(lab, &of(count));
        run(lab, &Workload { grown_from: Some(of(count).label), ..of(10 * count) });
    };
    let (count, shape) = (options.objects, options.shape_objects);
    match row {
        Row::Apply => run(&lab, &Workload::new(format!("First apply, {count} mixed"), Work::Apply, mixed, count)),
        Row::Reapply => run(&lab, &Workload::new(format!("Apply again, {count} mixed"), Work::Reapply, mixed, count)),
        Row::Delete => run(&lab, &Workload::new(format!("Delete, {count} mixed"), Work::Delete, mixed, count)),
        Row::One => run(&lab, &Workload::new("First apply, one object", Work::Apply, small, 1)),
        Row::Small => run(&lab, &Workload::new(format!("First apply, {count} small"), Work::Apply, small, count)),
        Row::Gone => run(&lab, &Workload::new("Object gone to exit", Work::AwaitGone, held, 1)),
        Row::Ready => {
            lab.base.await_condition(lab.base.create(crd(GROUP, "Widget")), "Established");
            run(&lab, &Workload::new("Object ready to exit", Work::AwaitReady, widget, 1));
        }
        Row::Deploy => {
            run(&lab, &Workload::new(format!("One new image among {count}"), Work::Deploy, without_pods, count))
        }
        Row::Prometheus => {
            let (label, input) = ("Apply kube-prometheus again".into(), Input::Real(real_manifests("kube-prometheus")));
            run(&lab, &Workload { label, work: Work::Reapply, input, grown_from: None });
        }
        Row::Review => {
            let (label, input) =
                ("Diff kube-prometheus, unchanged".into(), Input::Real(real_manifests("kube-prometheus")));
            run(&lab, &Workload { label, work: Work::Review, input, grown_from: None });
        }
        Row::Unready => {
            tenfold(&lab, "Deadline to exit, {} unready", Work::TimeOut, unready, options.unready / 10);
            let label = format!("SIGINT to exit, {} unready", options.unready);
            run(&lab, &Workload::new(label, Work::Interrupt, unready, options.unready));
        }
        Row::Scale => tenfold(&lab, "First apply, {} inert", Work::Apply, inert, options.scale_objects),
        Row::Selectors => {
            tenfold(&lab, "Until ready, {} with one selector", Work::ApplyAndWait, sharing_a_selector, shape)
        }
        Row::Groups => tenfold(&lab, "First apply, {} with one change group", Work::Apply, in_a_change_group, shape),
        Row::Waves => tenfold(&lab, "First apply, {} in waves of 10", Work::Apply, in_waves_of_ten, shape),
        Row::Namespaces => {
            tenfold(&lab, "First apply, {} in namespaces of 10", Work::Apply, in_namespaces_of_ten, shape)
        }
        Row::Diffs => tenfold(&lab, "Diff, {} changed", Work::Diff, small, shape),
        Row::History => tenfold(&lab, "Roll back, {} changed", Work::Rollback, small, shape),
        Row::Pods => {
            let mut grown_from = None;
            for pods in [options.unready / 10, options.unready] {
                let label = format!("Deadline to exit, {pods} crashing Pods");
                let grown_from = grown_from.replace(label.clone());
                run(&lab, &Workload { label, work: Work::TimeOut, input: Input::Crashing(pods), grown_from });
            }
        }
        Row::Platform | Row::Stages => unreachable!("they have a module of their own"),
        Row::Crowded => {
            let alone = Workload::new("5 objects until ready, empty cluster", Work::ApplyAndWait, mixed, 5);
            run(&lab, &alone);
            lab.crowd = Some(crowd(&lab, options));
            let label = format!(
                "5 objects until ready, among {} CRDs and {} objects",
                options.crowd_crds, options.crowd_objects
            );
            run(&lab, &Workload { label, grown_from: Some(alone.label), ..alone });
        }
        Row::Large => {
            let (ns, mut grown_from) = (lab.base.cluster().namespace(), None);
            lab.crowd = Some(ns.clone());
            for others in [options.large_objects / 10, options.large_objects] {
                fill(&ns, large, others);
                let label = format!("Apply again, 6 among {others} of 250 kB");
                let grown_from = grown_from.replace(label.clone());
                run(&lab, &Workload { grown_from, ..Workload::new(label, Work::Reapply, small, 6) });
            }
        }
    }
}

fn fill(ns: &Namespace, maker: Maker, count: usize) {
    let others = Vec::from_iter((0..count).map(|number| maker("other", number).in_namespace(ns.name())));
    bulk::apply(&ns.kubeconfig(), &others).expect("room for the crowd");
}

fn crowd(lab: &Lab, options: &Options) -> Namespace {
    let ns = lab.base.cluster().namespace();
    let define = |number| ns.create(crd(&format!("g{}.{GROUP}", number / 10), &format!("Kind{number}")));
    for definition in Vec::from_iter((0..options.crowd_crds).map(define)) {
        ns.await_condition(&definition, "Established");
    }
    fill(&ns, inert, options.crowd_objects);
    // The controller manager looks for new kinds every 30 s, and is then busy listing each of them.
    if options.crowd_crds > 0 {
        let owner = ns.create(config_map("owner"));
        let last = options.crowd_crds - 1;
        let child = custom_resource(&format!("g{}.{GROUP}", last / 10), &format!("Kind{last}"), "child");
        let child = ns.create(child.owned_by(&owner));
        ns.delete(&owner);
        ns.await_gone(&child);
    }
    ns
}
