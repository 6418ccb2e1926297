//! Stored bytes are never read under another meaning than they were written with.

use std::path::Path;

use serde_json::json;

use super::cluster::Cluster;
use super::plan;
use super::shop::*;
use super::suite::{AGGREGATES, ANALYTICS, JOINS, TIME};
use crate::broker::{Broker, TopicSpec};
use crate::plan::{Lineage, Plan, Relation};
use crate::runtime::{Accepted, Agreement, DeployRequest, Manifest, ManifestLog, Prepared, prepare_or_wait, preview};
use crate::sql::recompile_partly;

const SNAPSHOT: &str = "tests/engine/store_specs.txt";

/// Each relation's name and digest, and its stores.
fn relations(plan: &Plan) -> Vec<String> {
    let layouts = plan.layouts();
    let describe = |(index, relation): (_, &Relation)| {
        let head = layouts.get(&relation.id).map(|layout| format!("{} {}\n", relation.name, layout.digest));
        head.into_iter().chain(plan.store_specs(index).iter().map(|spec| format!("  {spec}\n"))).collect()
    };
    plan.relations.iter_enumerated().map(describe).collect()
}

/// A view that format 1 built is planned as it is written, which can give it other stores.
fn describe(title: &str, plan: &Plan) -> String {
    let mut lineage = Lineage::first(plan);
    lineage.builds.values_mut().for_each(|build| build.join_orders = None);
    let planned = relations(plan);
    let mut others = relations(&recompile_partly(&plan.definition, &lineage, plan, &[]).unwrap().plan);
    others.retain(|relation| !planned.contains(relation));
    let heading = if others.is_empty() { String::new() } else { format!("# {title}, as written\n") };
    format!("# {title}\n{}{heading}{}", planned.concat(), others.concat())
}

/// A difference is a change of the stored format. `VIEWSTREAM_WRITE_FIXTURE=1` writes the snapshot anew.
#[test]
fn every_test_query_has_the_stores_that_it_had() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut text = String::new();
    for (title, suite) in [("aggregates", &AGGREGATES), ("time", &TIME), ("joins", &JOINS), ("analytics", &ANALYTICS)] {
        text += &describe(title, &suite.plan);
    }
    for folder in ["tests/cases", "topologies"] {
        for entry in walkdir::WalkDir::new(root.join(folder)).sort_by_file_name().into_iter().map(Result::unwrap) {
            if entry.path().extension().is_some_and(|extension| extension == "yaml") {
                let title = entry.path().strip_prefix(root).unwrap().display().to_string();
                text += &describe(&title, &plan(&std::fs::read_to_string(entry.path()).unwrap()));
            }
        }
    }
    if std::env::var_os("VIEWSTREAM_WRITE_FIXTURE").is_some() {
        std::fs::write(root.join(SNAPSHOT), &text).unwrap();
    }
    let snapshot = std::fs::read_to_string(root.join(SNAPSHOT)).unwrap();
    assert_eq!(text.lines().zip(snapshot.lines()).find(|(now, then)| now != then), None, "in {SNAPSHOT}");
    assert_eq!(text.len(), snapshot.len());
}

pub fn manifest(cluster: &Cluster) -> Manifest {
    ManifestLog::find(&cluster.plan, &cluster.broker).unwrap().unwrap().manifest().unwrap().unwrap()
}

/// As if another version had written the manifest.
pub fn rewrite_manifest(cluster: &Cluster, change: impl FnOnce(&mut Manifest)) {
    let mut manifest = manifest(cluster);
    change(&mut manifest);
    manifest.lineage.epoch += 1;
    ManifestLog::find(&cluster.plan, &cluster.broker).unwrap().unwrap().propose(&manifest).unwrap();
}

fn stopped_shop(views: &[&str]) -> Cluster {
    let mut cluster = started(topology(&[ORDERS, SHOPS], views));
    (0..3).for_each(|id| order(&cluster, id, "a", 2));
    send(&cluster, "shops", 0, json!({"shop": "a", "city": "oslo"}));
    cluster.catch_up(0).unwrap();
    cluster.stop(0);
    cluster
}

fn rebuilt(cluster: &Cluster) -> Vec<String> {
    let plan = &cluster.nodes[&0].instance.plan;
    let built_now = plan.declared().filter(|(_, relation)| relation.epoch == plan.epoch);
    built_now.map(|(_, relation)| relation.name.clone()).collect()
}

#[test]
fn state_of_another_layout_or_function_is_computed_again_with_what_reads_it() {
    let views =
        [TOTALS, COUNT, "sum: SELECT sum(total) AS n FROM totals", "cities: SELECT count(city) AS n FROM shops"];
    for (name, is_function, expected) in [
        ("totals", false, ["totals", "sum"]),
        ("totals", true, ["totals", "sum"]),
        ("shops", false, ["shops", "cities"]),
    ] {
        let mut cluster = stopped_shop(&views);
        rewrite_manifest(&cluster, |manifest| match manifest.layouts.get_mut(name).unwrap() {
            layout if is_function => layout.functions = [("sum".to_owned(), 7)].into(),
            layout => layout.digest = "another".to_owned(),
        });
        cluster.start(0).unwrap();
        assert_eq!(rebuilt(&cluster), expected);
        assert_eq!([rows(&mut cluster, "sum"), rows(&mut cluster, "cities")], ["{n:6}", "{n:1}"]);
        let epoch = manifest(&cluster).lineage.epoch;
        assert_eq!(cluster.start(0).unwrap().plan.epoch, epoch, "once is enough");
    }
}

#[test]
fn state_that_nothing_can_compute_again_stops_the_start_before_anything_is_written() {
    let mut cluster = started(topology(&[ORDERS], &[TOTALS]));
    order(&cluster, 0, "a", 2);
    forget_history(&mut cluster, "orders");
    cluster.stop(0);
    rewrite_manifest(&cluster, |manifest| manifest.layouts.get_mut("totals").unwrap().digest.clear());
    let records = cluster.broker.committed("app-vs-control").len();
    let refusal = refusal(&mut cluster, topology(&[ORDERS], &[TOTALS]));
    assert!(refusal.contains("`totals`: this version stores it otherwise"), "{refusal}");
    assert!(!refusal.contains("--accept-old-results"), "{refusal}");
    assert_eq!(cluster.broker.committed("app-vs-control").len(), records);
}

#[test]
fn an_upgrade_does_not_take_a_compacted_stream_to_be_whole() {
    let mut cluster = Cluster::new(topology(&[ORDERS], &[TOTALS]), &[], 1);
    let mut orders = TopicSpec::new("orders", 2);
    orders.config.insert("cleanup.policy".to_owned(), "compact".to_owned());
    cluster.broker.create_topics(&[orders]).unwrap();
    cluster.start(0).unwrap();
    cluster.catch_up(0).unwrap();
    cluster.stop(0);
    rewrite_manifest(&cluster, |manifest| manifest.layouts.get_mut("totals").unwrap().digest.clear());
    let refusal = refusal(&mut cluster, topology(&[ORDERS], &[TOTALS]));
    assert!(refusal.contains("whatever compaction has removed from orders"), "{refusal}");
}

#[test]
fn the_reset_of_one_view_does_not_hide_that_another_is_stale() {
    let mut cluster = stopped_shop(&[TOTALS, COUNT]);
    rewrite_manifest(&cluster, |manifest| {
        manifest.layouts.get_mut("totals").unwrap().digest.clear();
        manifest.forget("n");
    });
    cluster.start(0).unwrap();
    assert_eq!(rebuilt(&cluster), ["n", "totals"]);
}

fn prepare_instance(cluster: &Cluster, instance: &str) -> Prepared {
    let request = DeployRequest { instance, agreement: Agreement::Unknown, accepted: Accepted::default() };
    prepare_or_wait(&cluster.plan, &cluster.broker, request, &|_| Ok(())).unwrap()
}

#[test]
fn a_version_that_must_rebuild_waits_for_the_old_one_and_not_for_its_own() {
    let mut cluster = stopped_shop(&[TOTALS]);
    let plan = cluster.plan.clone();
    let old = cluster.broker.join("old", [&plan.topics.control, plan.topics.checkpoints()]).unwrap();
    rewrite_manifest(&cluster, |manifest| manifest.layouts.get_mut("totals").unwrap().digest.clear());
    let before = manifest(&cluster);
    assert!(matches!(prepare_instance(&cluster, "new"), Prepared::Waiting(reason) if reason.contains("`totals`")));
    assert_eq!(manifest(&cluster), before);

    old.leave();
    cluster.start(0).unwrap();
    assert_eq!(rebuilt(&cluster), ["totals"]);
    assert_eq!(rows(&mut cluster, "totals"), "{shop:a,total:6}");
    assert!(matches!(prepare_instance(&cluster, "new"), Prepared::Ready(_)));
}

fn outdate_topic(manifest: &mut Manifest) {
    manifest.layouts.get_mut("totals").unwrap().published = [("sum".to_owned(), 7)].into();
}

#[test]
fn a_table_with_old_results_on_its_topic_is_rebuilt_only_if_that_loses_nothing() {
    for is_trimmed in [false, true] {
        let mut cluster = started(topology(&[ORDERS], &[TOTALS]));
        order(&cluster, 0, "a", 2);
        cluster.catch_up(0).unwrap();
        if is_trimmed {
            forget_history(&mut cluster, "orders");
        }
        cluster.stop(0);
        rewrite_manifest(&cluster, outdate_topic);
        cluster.settings.accept_data_loss = true;
        cluster.start(0).unwrap();
        assert_eq!(rebuilt(&cluster).is_empty(), is_trimmed);
        assert_eq!(rows(&mut cluster, "totals"), "{shop:a,total:2}");
        assert!(manifest(&cluster).layouts.values().all(|layout| layout.published.is_empty()));
    }
}

#[test]
fn old_results_on_a_topic_do_not_hold_up_a_rollout() {
    let cluster = stopped_shop(&[TOTALS]);
    let topics = &cluster.plan.topics;
    let _old = cluster.broker.join("old", [&topics.control, topics.checkpoints()]).unwrap();
    rewrite_manifest(&cluster, outdate_topic);
    let before = manifest(&cluster);
    assert!(matches!(prepare_instance(&cluster, "new"), Prepared::Ready(_)));
    assert_eq!(manifest(&cluster), before);
}

#[test]
fn a_fingerprint_that_another_version_derived_is_no_change_of_meaning() {
    let mut cluster = stopped_shop(&[TOTALS, COUNT]);
    cluster.start(0).unwrap();
    redeploy(&mut cluster, topology(&[ORDERS, SHOPS], &[TOTALS]));
    cluster.catch_up(0).unwrap();
    cluster.stop(0);
    rewrite_manifest(&cluster, |manifest| {
        manifest.lineage.builds.get_mut("totals").unwrap().fingerprint.clear();
        let suspension = manifest.lineage.suspensions.values_mut().next().unwrap();
        suspension.builds.get_mut("n").unwrap().fingerprint.clear();
    });
    cluster.plan = topology(&[ORDERS, SHOPS], &[TOTALS, COUNT]);
    cluster.start(0).unwrap();
    let builds = manifest(&cluster).lineage.builds;
    assert_eq!(builds["totals"].epoch, 0);
    assert_eq!(builds["n"].first_epoch, Some(0), "it has not resumed");
}

#[test]
fn a_view_whose_recorded_sql_is_now_refused_can_be_revised() {
    let mut cluster = stopped_shop(&[TOTALS, COUNT, "sum: SELECT sum(total) AS n FROM totals"]);
    rewrite_manifest(&cluster, |manifest| {
        let definition = manifest.definition.as_mut().unwrap();
        definition.text = definition.text.replace("sum(amount)", "sum(withdrawn(amount))");
    });
    let revised = TOTALS.replace("topic:", "revision: 2, topic:");
    cluster.plan = topology(&[ORDERS, SHOPS], &[revised.as_str(), COUNT, "sum: SELECT sum(total) AS n FROM totals"]);
    cluster.start(0).unwrap();
    assert_eq!(rebuilt(&cluster), ["totals", "sum"]);
    assert_eq!([rows(&mut cluster, "sum"), rows(&mut cluster, "n")], ["{n:6}", "{n:3}"]);
}

#[test]
fn a_removed_view_of_another_layout_comes_back_as_a_new_one() {
    let mut cluster = stopped_shop(&[TOTALS, COUNT]);
    cluster.start(0).unwrap();
    redeploy(&mut cluster, topology(&[ORDERS, SHOPS], &[]));
    cluster.catch_up(0).unwrap();
    cluster.stop(0);
    rewrite_manifest(&cluster, |manifest| {
        let before = manifest.before_suspensions.values_mut().next().unwrap();
        before.layouts.get_mut("totals").unwrap().digest.clear();
    });
    cluster.plan = topology(&[ORDERS, SHOPS], &[TOTALS, COUNT]);
    cluster.start(0).unwrap();
    assert_eq!(rebuilt(&cluster), ["totals"]);
    assert_eq!([rows(&mut cluster, "totals"), rows(&mut cluster, "n")], ["{shop:a,total:6}", "{n:3}"]);
}

/// As if the view had been built before its functions were corrected.
fn forget_corrections(cluster: &Cluster, view: &str) {
    rewrite_manifest(cluster, |manifest| manifest.layouts.get_mut(view).unwrap().functions.clear());
}

fn start_with_old_results(cluster: &mut Cluster) {
    let accepted = Accepted { data_loss: false, old_results: true };
    let request = DeployRequest { instance: "new", agreement: Agreement::Unknown, accepted };
    cluster.deploy(&cluster.plan, &cluster.broker, request).unwrap();
    cluster.start(0).unwrap();
}

#[test]
fn state_can_be_kept_if_only_the_rows_that_fail_have_changed() {
    let last =
        "padded: SELECT max(lpad(shop, 2, '_')) AS shop FROM (SELECT shop, count(*) AS n FROM orders GROUP BY shop)";
    let mut cluster = started(topology(&[ORDERS], &[last]));
    order(&cluster, 0, "a", 2);
    forget_history(&mut cluster, "orders");
    cluster.stop(0);
    forget_corrections(&cluster, "padded");
    let refusal = refusal(&mut cluster, topology(&[ORDERS], &[last]));
    assert!(refusal.contains("--accept-old-results"), "{refusal}");
    start_with_old_results(&mut cluster);
    assert_eq!(rows(&mut cluster, "padded"), "{shop:_a}");
}

#[test]
fn an_upgrade_publishes_a_stream_again_only_if_it_is_asked_to() {
    let firsts = "firsts: {sql: 'SELECT id FROM orders WHERE CAST(amount * 0.5 AS int) > 0 \
                  QUALIFY row_number() OVER (PARTITION BY id) = 1', topic: firsts}";
    let ids = "ids: {sql: 'SELECT id FROM firsts', topic: ids}";
    let again = [firsts, ids].map(|view| view.replace("topic:", "republish: true, topic:"));
    let moved = [firsts, ids].map(|view| view.replace("topic: ", "topic: new-"));
    let choices = [
        (None, 3),
        (Some([again[0].as_str(), again[1].as_str()]), 6),
        (Some([moved[0].as_str(), moved[1].as_str()]), 3),
    ];
    for (edited, published) in choices {
        let mut cluster = stopped_shop(&[firsts, ids]);
        forget_corrections(&cluster, "firsts");
        cluster.settings.accept_data_loss = true;
        let refusal = refusal(&mut cluster, topology(&[ORDERS, SHOPS], &[firsts, ids]));
        for words in ["to firsts a second time", "to ids a second time", "--accept-old-results", "`republish: true`"] {
            assert!(refusal.contains(words), "{refusal}");
        }
        if let Some(views) = edited {
            cluster.plan = topology(&[ORDERS, SHOPS], &views);
            cluster.start(0).unwrap();
        } else {
            start_with_old_results(&mut cluster);
        }
        cluster.catch_up(0).unwrap();
        assert_eq!(cluster.nodes[&0].instance.plan.lineage.epoch_of("ids") == 0, edited.is_none());
        assert_eq!(["firsts", "ids"].map(|topic| cluster.broker.committed(topic).len()), [published; 2]);
    }
}

#[test]
fn an_upgrade_joins_old_events_with_todays_rows_only_if_that_is_accepted() {
    let cities = "cities: SELECT s.city, sum(CAST(o.amount * 0.5 AS int)) AS n FROM orders o \
                  JOIN shops FOR SYSTEM_TIME AS OF PROCTIME() AS s ON s.shop = o.shop GROUP BY 1";
    for is_kept in [false, true] {
        let mut cluster = stopped_shop(&[cities]);
        forget_corrections(&cluster, "cities");
        let refusal = refusal(&mut cluster, topology(&[ORDERS, SHOPS], &[cities]));
        assert!(refusal.contains("would join old events with today's rows"), "{refusal}");
        if is_kept {
            start_with_old_results(&mut cluster);
        } else {
            cluster.settings.accept_data_loss = true;
            cluster.start(0).unwrap();
        }
        assert_eq!(rebuilt(&cluster).is_empty(), is_kept);
    }
}

#[test]
fn sql_that_is_now_refused_does_not_hide_what_a_removal_would_lose() {
    let joined = "joined: SELECT count(*) AS n FROM orders o JOIN shops s ON s.shop = o.shop";
    let mut cluster = started(topology(&[ORDERS, SHOPS], &[TOTALS, joined]));
    order(&cluster, 0, "a", 2);
    forget_history(&mut cluster, "orders");
    cluster.stop(0);
    rewrite_manifest(&cluster, |manifest| {
        let definition = manifest.definition.as_mut().unwrap();
        definition.text = definition.text.replace("sum(amount)", "sum(withdrawn(amount))");
    });
    let refusal = refusal(&mut cluster, topology(&[ORDERS, SHOPS], &[]));
    for view in ["joined", "totals"] {
        assert!(refusal.contains(&format!("`{view}`: it could not come back")), "{refusal}");
    }
}

#[test]
fn removing_a_stale_view_warns_that_it_cannot_resume() {
    let cluster = stopped_shop(&[TOTALS, COUNT]);
    rewrite_manifest(&cluster, |manifest| manifest.layouts.get_mut("totals").unwrap().digest.clear());
    let without = topology(&[ORDERS, SHOPS], &[]);
    let previews = preview(&without, &cluster.broker, Accepted::default()).unwrap().unwrap();
    let warned = previews.iter().filter(|preview| !preview.notes.is_empty());
    assert_eq!(Vec::from_iter(warned.map(|preview| preview.name.as_str())), ["totals"]);
}
