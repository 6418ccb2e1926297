//! A backlog on a broker that is not next door.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use super::heat::Heat;
use super::report::{Report, medians, print_row};
use super::{Settings, floor, workloads};
use crate::harness::brokers;

const COMMIT_MS: u64 = 100;
const NEAR_MS: u64 = 2;
const FAR_MS: u64 = 20;
const PIECE_BYTES: usize = 1 << 18;

/// Stands before the listener that `scripts/kafka` has for it. Gives its address.
fn start_relay(round_trip_ms: Arc<AtomicU64>) -> String {
    let port = brokers().parse::<SocketAddr>().unwrap().port() + 1;
    let [target, address] = ["127.0.0.2", "127.0.0.3"].map(|host| format!("{host}:{port}"));
    let listener = TcpListener::bind(&address).unwrap();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let server = TcpStream::connect(&target).unwrap();
            let delay = Duration::from_millis(round_trip_ms.load(Ordering::Relaxed)) / 2;
            carry(client.try_clone().unwrap(), server.try_clone().unwrap(), delay);
            carry(server, client, delay);
        }
    });
    address
}

/// Each piece arrives `delay` after it was sent, however many are on their way.
fn carry(mut from: TcpStream, mut to: TcpStream, delay: Duration) {
    to.set_nodelay(true).unwrap();
    let (sender, pieces) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = vec![0; PIECE_BYTES];
        while let Ok(length @ 1..) = from.read(&mut buffer)
            && sender.send((Instant::now() + delay, buffer[..length].to_vec())).is_ok()
        {}
    });
    thread::spawn(move || {
        for (due, piece) in pieces {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            if to.write_all(&piece).is_err() {
                break;
            }
        }
        _ = to.shutdown(Shutdown::Both);
    });
}

pub fn run(settings: &Settings, report: &mut Report) {
    let workload = workloads::named("hot-keys");
    let records = settings.scaled(workload.records);
    let input = workload.input.preload(records);
    let round_trip = Arc::new(AtomicU64::new(0));
    let relay = start_relay(round_trip.clone());
    let heat = || {
        let mut heat = Heat::new(&workload, &input, COMMIT_MS);
        heat.app.brokers = Some(relay.clone());
        heat
    };
    for round_trip_ms in [NEAR_MS, FAR_MS] {
        round_trip.store(round_trip_ms, Ordering::Relaxed);
        let mut plain = Vec::new();
        let mut ours = Vec::new();
        let mut theirs = Vec::new();
        for _ in 0..settings.runs {
            plain.push(floor::cost(&relay, &input, records, floor::DEFAULT_FETCH_BYTES));
            ours.push(heat().run_viewstream());
            theirs.extend(settings.has_peers.then(|| heat().run_peer(records)));
        }
        let name = format!("hot-keys, {round_trip_ms} ms away");
        for (engine, costs) in [("a plain consumer", &plain), ("viewstream", &ours), ("streams", &theirs)] {
            if !costs.is_empty() {
                print_row(&name, COMMIT_MS, engine, records, medians(costs));
            }
        }
        if round_trip_ms == FAR_MS {
            let share = medians(&plain).wall_seconds / medians(&ours).wall_seconds;
            report.at_least("share of a plain consumer's speed", share, 0.5);
        }
    }
}
