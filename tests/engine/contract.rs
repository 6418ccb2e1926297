//! What the engine relies on in a broker, checked of real Kafka and of the one in memory alike.
#![expect(clippy::disallowed_methods, reason = "real Kafka takes real time")]

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::broker::memory::MemoryBroker;
use crate::broker::*;
use crate::kafka::{Kafka, KafkaConfig, Properties};

fn eventually<T>(mut check: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        match check() {
            Some(value) => return value,
            None => assert!(Instant::now() < deadline, "gave up waiting"),
        }
        std::thread::park_timeout(Duration::from_millis(10));
    }
}

/// Steps the members until they are all in one generation after `after`.
fn settle(members: &mut [Box<dyn Member>], after: i32) -> Vec<Membership> {
    let mut joined: Vec<Option<(bool, Membership)>> = vec![None; members.len()];
    eventually(|| {
        for (member, joined) in members.iter_mut().zip(&mut joined) {
            match member.poll().unwrap() {
                Some(GroupEvent::Joined { membership, is_leader }) => *joined = Some((is_leader, membership)),
                Some(GroupEvent::Revoked) => *joined = member.release().map(|()| None).unwrap(),
                event => assert_eq!(event, None),
            }
        }
        let all: Vec<_> = joined.iter().cloned().collect::<Option<_>>()?;
        let generation = all[0].1.generation;
        (generation > after && all.iter().all(|(_, membership)| membership.generation == generation)).then(|| {
            assert_eq!(all.iter().filter(|(is_leader, _)| *is_leader).count(), 1);
            all.into_iter().map(|(_, membership)| membership).collect()
        })
    })
}

/// The values from an offset, until the position reaches `end`.
fn read(broker: &dyn Broker, partition: &Partition, from: i64, end: i64) -> Result<String> {
    let mut reader = broker.reader()?;
    let mut values = String::new();
    reader.assign(&[(partition.clone(), from)])?;
    eventually(|| match reader.poll() {
        Err(error) => Some(Err(error)),
        Ok(runs) => {
            values.extend(
                runs.iter().flat_map(|run| &run.records).map(|record| str::from_utf8(record.value().unwrap()).unwrap()),
            );
            runs.iter().any(|run| run.next >= end).then(|| Ok(values.clone()))
        }
    })
}

fn contract(broker: &dyn Broker, name: &str) {
    let [data, other] = ["data", "other"].map(|suffix| Arc::<str>::from(format!("{name}-{suffix}")));
    let specs = [(&data, 1), (&other, 5)]
        .map(|(name, partitions)| TopicSpec::new(name.clone(), partitions).requiring("max.message.bytes", 2000));
    (0..2).for_each(|_| assert_eq!(broker.describe_topics(std::slice::from_ref(&data)).unwrap(), [None]));
    (0..2).for_each(|_| broker.create_topics(&specs).unwrap());
    // Brokers learn of a topic a moment after it is made. Many at once draw that moment out.
    for round in 0..10 {
        let names = Vec::from_iter((0..10).map(|at| Arc::from(format!("{name}-new-{round}-{at}"))));
        let new = names.iter().map(|name| TopicSpec { name: Arc::clone(name), ..specs[0].clone() });
        broker.create_topics(&Vec::from_iter(new)).unwrap();
        assert!(!eventually(|| broker.describe_topics(&names).ok()).contains(&None));
    }
    let log = Partition::new(&data, 0);
    let keyed = Partition::new(&other, partition_for(b"a key", 5));
    let end = |partition: &Partition| eventually(|| broker.bounds(std::slice::from_ref(partition)).ok())[0].end;
    assert_eq!((end(&log), end(&keyed)), (0, 0));
    assert_eq!(broker.topic_configs(std::slice::from_ref(&data)).unwrap()[0]["max.message.bytes"], "2000");
    broker.alter_topic(&data, "min.compaction.lag.ms", "7").unwrap();
    let altered = eventually(|| {
        let config = broker.topic_configs(std::slice::from_ref(&data)).unwrap().remove(0);
        (config["min.compaction.lag.ms"] == "7").then_some(config)
    });
    assert_eq!(altered["max.message.bytes"], "2000");
    broker
        .append(ProduceBatch {
            topic: other.clone(),
            partition: None,
            records: vec![ProducerRecord::new(Some(b"a key".into()), None)],
        })
        .unwrap();
    assert_eq!(end(&keyed), 1);
    let timed = [Partition::new(&other, (keyed.index + 1) % 5)];
    let at = |timestamp| ProducerRecord { timestamp: Some(timestamp), ..ProducerRecord::new(Some(b"k".into()), None) };
    broker.append(ProduceBatch::to(timed[0].clone(), [1000, 3000, 2000].map(at).into())).unwrap();
    assert_eq!(
        [1000, 2000, 3001].map(|millis| broker.offsets_at(&timed, millis).unwrap()[0]),
        [Some(0), Some(1), None]
    );

    let batch =
        |value: &str| [ProduceBatch::to(log.clone(), vec![ProducerRecord::new(Some(b"k".into()), Some(value.into()))])];
    let offsets = [(keyed.clone(), 1)];
    let producer = |id: &str| broker.producer(&format!("{name}-{id}"), ProducerSettings::USUAL).unwrap();
    let mut members = vec![broker.join("first", [&data, &other]).unwrap()];
    let first = settle(&mut members, 0).remove(0);

    // An open transaction counts in the bounds, and hides what is committed behind it until it is fenced.
    let mut dead = producer("dead");
    let mut live = producer("live");
    assert_eq!(dead.send(&batch("lost")).unwrap(), [1]);
    assert_eq!(live.send(&batch("a")).unwrap(), [2]);
    live.commit(&offsets, &first).unwrap();
    let stable_ends = broker.stable_ends(&[log.clone(), keyed.clone()]).unwrap();
    assert_eq!(stable_ends, [0, 1]);
    eventually(|| (end(&log) == 3).then_some(()));
    broker.fence(&[format!("{name}-dead")]).unwrap();
    assert_eq!(read(broker, &log, 0, 4).unwrap(), "a");
    assert!(dead.commit(&offsets, &first).is_err());

    // Only the current generation commits.
    members.push(broker.join("second", [&data, &other]).unwrap());
    let both = settle(&mut members, first.generation);
    let mut listed: Vec<_> =
        broker.group_members().unwrap().into_iter().map(|member| (member.instance, member.member)).collect();
    listed.sort();
    assert_eq!(listed, [("first".to_owned(), both[0].member.clone()), ("second".to_owned(), both[1].member.clone())]);
    live.send(&batch("zombie")).unwrap();
    assert!(matches!(live.commit(&offsets, &first), Err(BrokerError::Unavailable(_))));
    let mut live = producer("live");
    live.send(&batch("b")).unwrap();
    // A second send goes into the same transaction.
    assert_eq!(
        live.send(&[ProduceBatch { partition: Some(keyed.index), topic: other.clone(), ..batch("c")[0].clone() }])
            .unwrap(),
        [2]
    );
    live.commit(&offsets, &both[1]).unwrap();
    assert_eq!([read(broker, &log, 0, 8).unwrap(), read(broker, &keyed, 1, 3).unwrap()], ["ab", "c"]);

    // A restarted instance replaces its member within the generation, and any member can start the next.
    let _replaced = std::mem::replace(&mut members[1], broker.join("second", [&data, &other]).unwrap());
    let GroupEvent::Joined { membership, .. } = eventually(|| members[1].poll().unwrap()) else { panic!("revoked") };
    assert!(membership.generation == both[1].generation && membership.member != both[1].member);
    live.send(&batch("replaced")).unwrap();
    assert!(live.commit(&offsets, &both[1]).is_err());
    members[1].rebalance().unwrap();
    let generation = settle(&mut members, membership.generation)[0].generation;
    members.pop().unwrap().leave();
    settle(&mut members, generation);

    let large: String = std::iter::repeat_with(fastrand::alphanumeric).take(20_000).collect();
    let Err(BrokerError::RecordRefused(refusal)) = producer("live").send(&batch(&large)) else {
        panic!("it was taken")
    };
    assert_eq!((refusal.cause, refusal.record.key.as_deref()), (RefusalCause::Size, Some(&b"k"[..])));
    broker.trim(&[(log.clone(), 4)]).unwrap();
    assert_eq!(broker.bounds(std::slice::from_ref(&log)).unwrap()[0].start, 4);
    assert!(read(broker, &log, 0, 8).is_err());
    members.pop().unwrap().leave();
}

#[test]
fn the_broker_in_memory() {
    contract(&MemoryBroker::default(), "contract");
}

/// With the least memory for fetching. Gives a name for the group and its topics too.
fn kafka() -> (Kafka, String) {
    let brokers = std::env::var("VIEWSTREAM_TEST_BROKERS")
        .expect("this needs Kafka: use scripts/test, or set VIEWSTREAM_TEST_BROKERS");
    let group = format!("contract-{:08x}", fastrand::u32(..));
    let config = KafkaConfig::new(brokers, group.clone(), Properties::default()).unwrap();
    (Kafka::new(config).unwrap(), group)
}

#[test]
fn apache_kafka() {
    let (kafka, name) = kafka();
    contract(&kafka, &name);
}

#[test]
fn a_slow_reader_gets_each_partition_in_order_and_none_is_starved() {
    read_backlog(1);
}

/// As when the broker is the slower of the two.
#[test]
fn a_reader_that_finds_nothing_now_and_then_starves_no_partition() {
    read_backlog(3);
}

fn read_backlog(polls_at_once: usize) {
    const PARTITIONS: usize = 10;
    const RECORDS: i64 = 12_000;
    let (kafka, name) = kafka();
    let mut dice = fastrand::Rng::with_seed(1);
    let topic = Arc::<str>::from(name);
    let spec = TopicSpec::new(topic.clone(), PARTITIONS as u32);
    kafka.create_topics(&[spec]).unwrap();
    let partitions = Vec::from_iter((0..PARTITIONS).map(|index| Partition::new(&topic, index)));
    for _ in 0..RECORDS / 500 {
        let mut record = || ProducerRecord::new(None, Some((0..200).map(|_| dice.u8(..)).collect()));
        let batch = |partition: &Partition| ProduceBatch::to(partition.clone(), (0..500).map(|_| record()).collect());
        partitions.iter().map(batch).try_for_each(|batch| kafka.append(batch).map(drop)).unwrap();
    }
    let mut reader = kafka.reader().unwrap();
    let mut next = [0; PARTITIONS];
    reader.assign(&Vec::from_iter(partitions.iter().map(|partition| (partition.clone(), 0)))).unwrap();
    let mut least_when_one_ended = None;
    eventually(|| {
        // It stands for work, during which the queue fills. The outcome does not wait on it.
        std::thread::sleep(Duration::from_millis(15));
        for _ in 0..polls_at_once {
            for run in reader.poll().unwrap() {
                let next = &mut next[run.partition.index as usize];
                let offsets = *next..*next + run.records.len() as i64;
                assert!(run.records.iter().map(|record| record.offset()).eq(offsets.clone()));
                *next = offsets.end;
            }
        }
        least_when_one_ended = least_when_one_ended.or(next.into_iter().min().filter(|_| next.contains(&RECORDS)));
        (next == [RECORDS; PARTITIONS]).then_some(())
    });
    assert!(least_when_one_ended > Some(RECORDS / 4), "{least_when_one_ended:?}");
}

#[test]
fn a_partition_that_is_assigned_again_at_once_is_read_again() {
    let (kafka, name) = kafka();
    let partition = Partition::new(&name.into(), 0);
    kafka.create_topics(&[TopicSpec::new(partition.topic.clone(), 1)]).unwrap();
    kafka.append(ProduceBatch::to(partition.clone(), vec![ProducerRecord::new(None, Some("a".into()))])).unwrap();
    let mut reader = kafka.reader().unwrap();
    for _ in 0..30 {
        reader.assign(&[(partition.clone(), 0)]).unwrap();
        eventually(|| reader.poll().unwrap().iter().find_map(|run| run.records.first().map(drop)));
        reader.unassign(std::slice::from_ref(&partition)).unwrap();
    }
}
