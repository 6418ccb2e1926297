//! Three instances on three brokers, with a fault in the middle of each batch of input. Nothing may be
//! lost or counted twice, and no instance may exit by itself.
//!
//! `VIEWSTREAM_FAULTS=N` runs a longer campaign, and `VIEWSTREAM_CAMPAIGN_SEED` another one.

use std::sync::atomic::Ordering;

use nix::sys::signal::Signal;

use crate::faults::{TOPOLOGY, balances, check_topics, send};
use crate::harness::{App, Instance, eventually};
use crate::three_brokers::ThreeBrokers;

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillBroker,
    KillBrokerAndInstance,
    WipeInstance,
    FreezeInstance,
    CutNetwork,
}

fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[test]
fn brokers_and_instances_fail_while_input_flows() {
    use Fault::*;
    let mut dice = fastrand::Rng::with_seed(setting("VIEWSTREAM_CAMPAIGN_SEED", 1) as u64);
    let kinds = [KillBroker, KillBrokerAndInstance, WipeInstance, FreezeInstance, CutNetwork];
    let mut faults: Vec<Fault> = kinds.into_iter().cycle().take(setting("VIEWSTREAM_FAULTS", kinds.len())).collect();
    dice.shuffle(&mut faults);

    let mut kafka = ThreeBrokers::start();
    let mut app = App::new(TOPOLOGY);
    app.brokers = Some(kafka.direct());
    app.create_topic("payments", 3);
    let routes = [kafka.relayed(), kafka.direct(), kafka.direct()];
    let start = |at: usize| {
        app.start(
            &at.to_string(),
            &["--brokers", &routes[at], "--standbys", "1", "--threads", "1", "--connect-timeout", "2m"],
        )
    };
    let mut instances: Vec<Instance> = (0..3).map(start).collect();

    for (batch, &fault) in faults.iter().enumerate() {
        let broker = dice.usize(..3);
        let victim = if let CutNetwork = fault { 0 } else { dice.usize(..3) };
        let witness = (victim + 1) % 3;
        eprintln!("fault {batch}: {fault:?}, broker {broker}, instance {victim}");
        instances[witness].await_members(3);
        let read = |instances: &[Instance]| {
            instances.iter().map(|each| each.metric("viewstream_records_in_total")).sum::<f64>()
        };
        std::thread::scope(|scope| {
            let before = read(&instances);
            scope.spawn(|| send(&app, batch));
            eventually("some of the batch", || (read(&instances) > before).then_some(()));
            if let KillBroker | KillBrokerAndInstance = fault {
                kafka.kill(broker);
            }
            match fault {
                KillBroker => {}
                KillBrokerAndInstance | WipeInstance => instances[victim].signal(Signal::SIGKILL),
                FreezeInstance => instances[victim].signal(Signal::SIGSTOP),
                CutNetwork => kafka.link.is_cut.store(true, Ordering::Relaxed),
            }
        });
        if !matches!(fault, KillBroker) {
            instances[witness].await_members(2);
        }
        assert_eq!(instances[witness].rows("balances"), balances(batch + 1), "during fault {batch}");

        match fault {
            KillBroker => {}
            FreezeInstance => instances[victim].signal(Signal::SIGCONT),
            CutNetwork => kafka.link.is_cut.store(false, Ordering::Relaxed),
            WipeInstance | KillBrokerAndInstance => {
                if let WipeInstance = fault {
                    std::fs::remove_dir_all(app.folder.path().join(victim.to_string())).unwrap();
                }
                instances[victim] = start(victim);
            }
        }
        if let KillBroker | KillBrokerAndInstance = fault {
            kafka.restart(broker);
            kafka.await_replicas();
        }
        assert_eq!(instances[victim].rows("balances"), balances(batch + 1), "after fault {batch}");
        assert!(instances.iter_mut().all(Instance::is_alive), "an instance exited after fault {batch}");
    }
    assert_eq!(instances[0].rows("copy"), balances(faults.len()));
    check_topics(&app, faults.len());
    drop(instances);
    join_after_the_coordinator_has_moved(&kafka);
}

/// The former coordinator stays up, so no connection fails. This shares the cluster, which is slow to start.
fn join_after_the_coordinator_has_moved(kafka: &ThreeBrokers) {
    let mut app = App::new(TOPOLOGY);
    app.brokers = Some(kafka.direct());
    app.create_topic("payments", 3);
    let first = app.start("first", &["--threads", "1"]);
    first.await_tasks_at(1);
    kafka.move_coordinator(&app.name);
    let _second = app.start("second", &["--threads", "1"]);
    first.await_members(2);
}
