//! Several instances that share an application's tasks, and what clients see of them.

use serde_json::Value;

use super::cluster::{Cluster, Node};
use super::{read_service, shop};
use crate::broker::{Broker, Partition, ProduceBatch, ProducerRecord};
use crate::read::{OfferSearch, Query, Read, Scope, choose, row_texts};

/// Starts them with a worker each, or kills and restarts them, and waits until each runs its share of the tasks.
pub fn start_all(cluster: &mut Cluster, count: usize) {
    cluster.settings.threads = 1;
    (0..count).for_each(|node| _ = cluster.start(node).unwrap());
    let runs_its_share = |node: &Node| {
        let members = node.instance.cluster.members();
        let own = members.iter().find(|member| member.instance == node.instance.id());
        let running = running_tasks(node);
        members.len() == count && !running.is_empty() && own.is_some_and(|own| own.active.iter().eq(&running))
    };
    cluster.run_until(|cluster| cluster.nodes.values().all(runs_its_share).then_some(())).unwrap();
}

pub fn running_tasks(node: &Node) -> Vec<u32> {
    node.instance.replicas.iter().filter(|replica| replica.status().is_current).map(|replica| replica.task).collect()
}

/// The last round that the first instance knows to have ended.
pub fn shown_round(cluster: &Cluster) -> u64 {
    cluster.nodes[&0].instance.cluster.round_status().shown
}

fn point_read(view: &str, key: &[&str]) -> Read {
    let key = key.iter().map(|&part| part.to_owned()).collect();
    Read { view: view.to_owned(), key: Some(key), limit: 1, ..Read::default() }
}

/// The task that holds the row with this key.
pub fn home(cluster: &Cluster, view: &str, key: &[&str]) -> u32 {
    point_read(view, key).locate(&cluster.nodes[&0].instance).unwrap().1.start
}

/// `None` if no instance will answer now, and `null` if there is no such row.
pub fn row(cluster: &Cluster, view: &str, key: &str) -> Option<Value> {
    let tasks = cluster.nodes.values().next()?.instance.tasks();
    let page = cluster.answer(&point_read(view, &[key]), &vec![0; tasks as usize])?;
    let text = row_texts(&page.rows).next();
    Some(text.map_or(Value::Null, |text| serde_json::from_str(&text).unwrap()))
}

pub struct Listing {
    pub rows: Vec<Value>,
    /// Whether a copy that is not current had a part in it.
    pub is_stale: bool,
}

/// Lists a view as the read service does: each task at its owner if that will answer, and all at one round.
pub fn listing(cluster: &Cluster, view: &str, allow_stale: bool) -> Option<Listing> {
    let mut instances = Vec::from_iter(cluster.nodes.values().map(|node| &*node.instance));
    let task_count = instances.first()?.tasks();
    let search = OfferSearch { view: view.to_owned() };
    let mut holders = Vec::new();
    let mut offers = Vec::new();
    for task in 0..task_count {
        instances.sort_by_key(|instance| !instance.replicas[task as usize].status().is_current);
        let scope = Scope { allow_stale, tasks: vec![(task, 0)], ..Scope::default() };
        let (holder, own) = instances.iter().find_map(|&it| Some((it, search.answer_here(it, &scope).ok()?)))?;
        holders.extend(own.iter().map(|_| holder));
        offers.extend(own.into_iter().map(|(_, offer)| offer));
    }
    let read = Read { view: view.to_owned(), limit: 1000, ..Read::default() };
    let mut pages = Vec::new();
    for place in choose(&offers, task_count, allow_stale).ok()? {
        let tasks = vec![(offers[place].task, offers[place].sequence)];
        let scope = Scope { allow_stale, tasks, is_exact: true, ..Scope::default() };
        pages.push(read.answer_here(holders[place], &scope).ok()?);
    }
    assert!(pages.iter().all(|page| page.as_of.round == pages[0].as_of.round), "{view} is read at several rounds");
    let page = read.merge(pages).unwrap();
    let rows = row_texts(&page.rows).map(|text| serde_json::from_str(&text).unwrap()).collect();
    Some(Listing { rows, is_stale: page.behind_ms.is_some() })
}

/// The values of a topic's committed records, by partition. A delete is `null`.
pub fn values_on(cluster: &Cluster, topic: &str) -> Vec<Vec<Value>> {
    let parse = |json: Option<&[u8]>| json.map_or(Value::Null, |json| serde_json::from_slice(json).unwrap());
    let partitions = cluster.broker.partitions(topic);
    partitions.iter().map(|own| own.iter().map(|stored| parse(stored.record.value.as_deref())).collect()).collect()
}

/// Appends a record that was written at this time.
pub fn send_at(cluster: &Cluster, topic: &str, partition: usize, timestamp: i64, value: &Value) {
    let value = Some(value.to_string().into_bytes());
    let record = ProducerRecord { timestamp: Some(timestamp), ..ProducerRecord::new(None, value) };
    cluster.broker.append(ProduceBatch::to(Partition::new(&topic.into(), partition), vec![record])).unwrap();
}

#[test]
fn an_instance_stays_ready_while_it_restores_the_task_of_another() {
    let mut cluster = shop::started(shop::topology(&[shop::ORDERS], &[shop::TOTALS]));
    start_all(&mut cluster, 2);
    (0..50).for_each(|id| shop::order(&cluster, id, &id.to_string(), 1));
    cluster.catch_up(0).unwrap();
    let instance = cluster.nodes[&0].instance.clone();
    let service = read_service();
    assert!(!service.is_ready());
    service.set_instance(instance.clone());
    assert!(service.is_ready());

    cluster.nodes.remove(&1);
    cluster.run_until(|_| (!instance.is_ready()).then_some(())).unwrap();
    assert!(service.is_ready());
    instance.stop();
    assert!(!service.is_ready());
}
