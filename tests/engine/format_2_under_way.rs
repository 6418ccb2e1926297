//! Writes and opens `tests/fixtures/format-2-under-way`, whose README says what it holds.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;
use tokio::sync::oneshot::Receiver;

use super::backups::replayed;
use super::cluster::Cluster;
use super::dumped_topics::{dump, with_dumped_topics};
use super::oracle::comparable;
use super::plan;
use super::shop::{forget_history, redeploy, rows, send};
use crate::plan::Plan;
use crate::read::AppendRequest;
use crate::runtime::submit;
use crate::task::{Checkpoint, Halt, Outcome};

const SHOPS: usize = 4;
/// These are gone from their topic, so state that is lost would show.
const FIRST_ORDERS: usize = 12;

const MOMENTS: [&str; 4] = ["publishing", "scanning", "comparing", "moving"];

fn has_checkpoint(cluster: &Cluster, condition: fn(&Checkpoint) -> bool) -> bool {
    cluster.nodes[&0].instance.cluster.checkpoints().iter().flatten().any(|it| condition(it))
}

fn has_records(cluster: &Cluster, part_of_name: &str) -> bool {
    let mut topics = cluster.broker.topic_names().into_iter().filter(|topic| topic.contains(part_of_name));
    topics.any(|topic| !cluster.broker.committed(&topic).is_empty())
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-2-under-way").join(name)
}

fn epochs() -> [Arc<Plan>; 2] {
    let text = fs::read_to_string(fixture("topology.yaml")).unwrap();
    [plan(&text.replace("#+ WHERE", "--")), plan(&text.replace("#+ ", ""))]
}

fn order(cluster: &Cluster, id: usize) {
    send(cluster, "orders", id, json!({"id": id, "shop": id % SHOPS}));
}

fn append(cluster: &Cluster, entity: usize) -> Receiver<Outcome> {
    let body = json!({"events": [{"value": {"n": 1}}]}).to_string();
    let request = AppendRequest { journal: "ledger".into(), key: vec![entity.to_string()], body };
    let instance = &cluster.nodes[&0].instance;
    submit(instance, request.check(instance).unwrap()).unwrap()
}

fn assert_finishes(cluster: &mut Cluster) {
    let orders = FIRST_ORDERS + cluster.broker.committed("orders").len();
    let row = |shop| json!({"shop": shop, "n": (shop..orders).step_by(SHOPS).count()}).to_string();
    let expected = comparable((1..SHOPS).map(row));
    assert_eq!(comparable(cluster.fresh(0, &["counts"]).unwrap().concat()), expected);
    assert_eq!(rows(cluster, "events"), format!("{{n:{}}}", cluster.broker.committed("ledger").len()));
    cluster.run_until(|cluster| (replayed(cluster, "counts") == expected).then_some(())).unwrap();
    assert_eq!(cluster.nodes[&0].instance.tasks(), 4);
}

fn has_come(moment: &str, cluster: &Cluster) -> bool {
    match moment {
        "publishing" => {
            has_checkpoint(cluster, |it| it.unpublished_since.is_some())
                && has_checkpoint(cluster, |it| it.has_deferred)
        }
        "scanning" => has_checkpoint(cluster, |it| !it.scans.is_empty()),
        "comparing" => has_records(cluster, ".pruning"),
        _ => has_checkpoint(cluster, |it| it.halt == Halt::Moving) && has_records(cluster, ".t4"),
    }
}

fn run_to(moment: &str, cluster: &mut Cluster, mut send_input: impl FnMut(&Cluster)) {
    let is_there = |cluster: &Cluster| {
        send_input(cluster);
        has_come(moment, cluster).then_some(())
    };
    cluster.run_until(is_there).unwrap_or_else(|_| panic!("it is never {moment}"));
    if std::env::var_os("VIEWSTREAM_WRITE_FIXTURE").is_some() {
        fs::create_dir_all(fixture(moment)).unwrap();
        for (name, text) in ["topics.jsonl", "records.txt"].into_iter().zip(dump(cluster)) {
            fs::write(fixture(moment).join(name), text).unwrap();
        }
    }
}

#[test]
fn the_engine_passes_through_each_moment() {
    let [first, second] = epochs();
    // With the seed of the cluster that opens it, that one's group would repeat this one's member ids.
    let mut cluster = Cluster::new(first, &[("orders", 2)], 2);
    cluster.start(0).unwrap();
    (0..FIRST_ORDERS).for_each(|id| order(&cluster, id));
    forget_history(&mut cluster, "orders");
    cluster.settings.step_bytes = Some(1);
    cluster.start(0).unwrap();
    cluster.run_until(|cluster| cluster.nodes[&0].instance.is_ready().then_some(())).unwrap();
    let mut steps = 0..2000;
    // An append that nobody waits for is dropped.
    let mut answers = Vec::new();
    run_to(MOMENTS[0], &mut cluster, |cluster| {
        if let Some(step) = steps.next().filter(|step| step % 10 == 0) {
            order(cluster, FIRST_ORDERS + step / 10);
            answers.push(append(cluster, step / 10 % 8));
        }
    });
    redeploy(&mut cluster, second);
    MOMENTS[1..].iter().for_each(|moment| run_to(moment, &mut cluster, |_| {}));
    assert_finishes(&mut cluster);
}

#[test]
fn stored_work_is_finished() {
    for moment in MOMENTS {
        let [_, second] = epochs();
        let mut cluster = with_dumped_topics(&fixture(moment), second);
        cluster.start(0).unwrap();
        assert_finishes(&mut cluster);
    }
}
