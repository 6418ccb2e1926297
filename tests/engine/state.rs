//! The overlay and the replay of changelogs, against a plain map.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{AsArray, BinaryArray};
use fastrand::Rng;

use crate::row::Batch;
use crate::row::packed::just_after;
use crate::state::{
    Cached, ChangelogPosition, Namespace, Overlay, OwnedSnapshot, Projection, Replay, Scan, Segment, Storage, StoreId,
    Writes,
};

type Model = BTreeMap<Vec<u8>, Vec<u8>>;

const NAMESPACE: Namespace = Namespace([0, 0, 0, 9]);

fn random_value(dice: &mut Rng) -> Option<Vec<u8>> {
    (dice.u8(..4) > 0).then(|| vec![dice.u8(..); dice.usize(..40)])
}

fn set(model: &mut Model, key: Vec<u8>, value: Option<Vec<u8>>) {
    match value {
        Some(value) => model.insert(key, value),
        None => model.remove(&key),
    };
}

fn assert_holds(state: &dyn Scan, store: StoreId, model: &Model) {
    let mut found = Vec::new();
    let range = store.key(&[])..store.key(&[0xFF]);
    let mut note = |key: &[u8], value: &[u8]| {
        found.push((key.to_vec(), value.to_vec()));
        Ok(true)
    };
    state.scan(&range.start, &range.end, &mut note).unwrap();
    assert!(found.iter().map(|(key, value)| (key, value)).eq(model.range(range)));
}

/// Such scans end early, and share their bounds with the last.
fn assert_neighbours(overlay: &Overlay, store: StoreId, key: &[u8], model: &Model) {
    let [first, end] = [store.key(&[]), store.key(&[0xFF])];
    let mut found = Vec::new();
    let mut note = |key: &[u8], _: &[u8]| {
        found.push(key.to_vec());
        Ok(false)
    };
    overlay.scan_back(&first, key, &mut note).unwrap();
    overlay.scan(key, &end, &mut note).unwrap();
    let neighbours = [model.range(first..key.to_vec()).next_back(), model.range(key.to_vec()..end).next()];
    assert!(found.iter().eq(neighbours.into_iter().flatten().map(|(key, _)| key)));
}

#[test]
fn an_overlay_reads_its_own_writes_whatever_its_cache_holds() {
    for seed in 0..12 {
        let mut dice = Rng::with_seed(seed);
        let folder = tempfile::tempdir().unwrap();
        let store = Arc::new(Storage::new(folder.path().into(), 1 << 20, 1).unwrap().open(0).unwrap());
        let mut overlay = Overlay::new(store.clone());
        let budget = [0, 1000, 4000, 1 << 20][seed as usize % 4];
        let mut model = Model::new();
        let mut committed = Model::new();
        for _ in 0..2000 {
            let id = NAMESPACE.store(dice.u8(..2));
            let key = id.key(&[dice.u8(..40)]);
            match dice.u8(..40) {
                0 => (overlay, model) = (Overlay::new(store.clone()), committed.clone()),
                1..4 => {
                    overlay.sort();
                    for (key, value) in overlay.changes(NAMESPACE) {
                        set(&mut committed, [&NAMESPACE.0, key].concat(), value.map(<[u8]>::to_vec));
                    }
                    assert_eq!(committed, model, "the changelog lacks a write");
                    overlay.apply(std::iter::empty(), budget).unwrap();
                    assert!(overlay.cache_bytes() <= budget);
                    assert_holds(&store.snapshot(), id, &model);
                }
                4 => overlay.sort(),
                5 => overlay.prefetch(id, [30, 7, 19, 2].chunks(1)).unwrap(),
                6..10 => assert_holds(&overlay, id, &model),
                10..16 => assert_neighbours(&overlay, id, &key, &model),
                16..25 => assert_eq!(overlay.get(&key).unwrap(), model.get(&key).map(Vec::as_slice)),
                _ => {
                    let value = random_value(&mut dice);
                    overlay.set(&key, value.as_deref());
                    set(&mut model, key, value);
                }
            }
        }
    }
}

#[test]
fn a_replay_leaves_the_last_record_of_each_key_with_its_mark() {
    let mut dice = Rng::with_seed(1);
    let folder = tempfile::tempdir().unwrap();
    let storage = Storage::new(folder.path().into(), 8 << 20, 1).unwrap();
    let mut store = storage.open(0).unwrap();
    let mut model = Model::new();
    for (next_offset, records) in (1..).zip([50, 20_000, 500, 20_000, 20_000]) {
        let mut replay = Replay::default();
        let mark = ChangelogPosition { next_offset, synced_at_ms: 0 };
        for _ in 0..records {
            let key = vec![dice.u8(..2), dice.u8(..100), dice.u8(..100)];
            let value = random_value(&mut dice);
            replay.push(NAMESPACE, &key, value.as_deref());
            set(&mut model, [&NAMESPACE.0[..], &key].concat(), value);
        }
        replay.write_to(&store, [(NAMESPACE, mark)].into_iter()).unwrap();
        // So many go in as a file, which outlives a crash, and so must all that came before it.
        if records == 20_000 {
            drop(store);
            store = storage.open(0).unwrap();
        }
        assert_eq!(store.mark(NAMESPACE).unwrap(), Some(mark));
        (0..2).for_each(|index| assert_holds(&store.snapshot(), NAMESPACE.store(index), &model));
    }
}

#[test]
fn deleting_large_values_does_not_hold_them_all() {
    let folder = tempfile::tempdir().unwrap();
    let id = NAMESPACE.store(0);
    let budget = 100_000;
    let mut overlay = Overlay::new(Arc::new(Storage::new(folder.path().into(), 8 << 20, 1).unwrap().open(0).unwrap()));
    let keys = Vec::from_iter(0..200);
    keys.chunks(1).for_each(|key| overlay.put(&id.key(key), &[7; 10_000]));
    overlay.apply(std::iter::empty(), budget).unwrap();
    overlay.prefetch(id, keys.chunks(1)).unwrap();
    for key in keys.chunks(1).map(|key| id.key(key)) {
        assert_eq!(overlay.get(&key).unwrap(), Some(&[7; 10_000][..]));
        overlay.delete(&key);
    }
    assert!(overlay.cache_bytes() < budget);
}

#[test]
fn a_snapshot_of_a_store_that_was_just_restored_outlasts_a_delete() {
    let folder = tempfile::tempdir().unwrap();
    let store = Storage::new(folder.path().into(), 1 << 20, 1).unwrap().open(0).unwrap();
    let mut replay = Replay::default();
    // It is large enough to go in as a file.
    replay.push(NAMESPACE, &[0, 1], Some(&[7; 1 << 20]));
    replay.write_to(&store, std::iter::empty()).unwrap();
    let snapshot = store.snapshot();
    let key = NAMESPACE.store(0).key(&[1]);
    let mut writes = Writes::default();
    writes.set(&key, None);
    store.write(writes).unwrap();
    store.compact(NAMESPACE);
    assert!(snapshot.get(&key).unwrap().is_some());
}

/// The values of a store's keys, as a scan gets them: from the cache where it can. Also gives the sizes of the segments from there.
fn scan_with_cache(
    snapshot: &OwnedSnapshot,
    projection: &Projection,
    mut page_size: impl FnMut() -> usize,
) -> (Vec<Vec<u8>>, Vec<usize>) {
    let cache = &snapshot.store().columns;
    let mut values = Vec::new();
    let mut cached = Vec::new();
    let mut start = Vec::new();
    while start != [0xFF] {
        let segment = match cache.find(projection, &start, snapshot.version) {
            Cached::Found(segment) => {
                cached.push(segment.batches[0].len());
                segment
            }
            Cached::Missing { boundary } => {
                let mut keys = start..boundary.unwrap_or(vec![0xFF]);
                let [from, to] = [&keys.start, &keys.end].map(|key| projection.store.key(key));
                let most = page_size();
                let mut read = Vec::new();
                let mut note = |key: &[u8], value: &[u8]| {
                    read.push(value.to_vec());
                    if read.len() == most {
                        keys.end = just_after(&key[projection.store.0.len()..]);
                    }
                    Ok(read.len() < most)
                };
                snapshot.snapshot().scan(&from, &to, &mut note).unwrap();
                let column = Arc::new(BinaryArray::from_iter_values(&read));
                let batch = Batch { columns: vec![column], weights: vec![1; read.len()], origins: Vec::new() };
                let mut segment = Segment { keys, batches: vec![batch] };
                cache.offer(projection, &mut segment, snapshot.version);
                segment
            }
        };
        values.extend(segment.batches[0].columns[0].as_binary::<i32>().iter().flatten().map(<[u8]>::to_vec));
        start = segment.keys.end;
    }
    (values, cached)
}

#[test]
fn inserts_between_scans_do_not_leave_ever_more_segments() {
    let folder = tempfile::tempdir().unwrap();
    let store = Arc::new(Storage::new(folder.path().into(), 1 << 20, 1).unwrap().open(0).unwrap());
    let projection = Projection { store: NAMESPACE.store(0), epoch: 0, relation: 0, columns: vec![0] };
    let mut cached = 0;
    // Each lies in the first segment, which then no longer holds its last key.
    for key in (0..100).rev() {
        let mut writes = Writes::default();
        writes.set(&projection.store.key(&[key]), Some(&[key]));
        store.write(writes).unwrap();
        cached = scan_with_cache(&OwnedSnapshot::of(&store), &projection, || 20).1.len();
    }
    assert!((1..10).contains(&cached), "{cached}");
}

#[test]
fn cached_columns_are_those_of_the_snapshot_however_old_it_is() {
    for seed in 0..4 {
        let mut dice = Rng::with_seed(seed);
        let folder = tempfile::tempdir().unwrap();
        // The smaller has no room for all of one store.
        let budget = [40 << 10, 1 << 20][seed as usize % 2];
        let store = Arc::new(Storage::new(folder.path().into(), budget, 1).unwrap().open(0).unwrap());
        let mut model = Model::new();
        let mut snapshots = Vec::new();
        let mut cached = 0;
        for _ in 0..300 {
            let mut writes = Writes::default();
            if dice.u8(..100) == 0 {
                writes.clear(NAMESPACE);
                model.clear();
            }
            for _ in 0..dice.u8(..4) {
                let key = NAMESPACE.store(dice.u8(..2)).key(&[dice.u8(..200)]);
                let value = random_value(&mut dice);
                writes.set(&key, value.as_deref());
                set(&mut model, key, value);
            }
            store.write(writes).unwrap();
            snapshots.push((OwnedSnapshot::of(&store), model.clone()));
            let (snapshot, model) = snapshots.iter().rev().take(1 + dice.usize(..3)).next_back().unwrap();
            let scanned = NAMESPACE.store(dice.u8(..2));
            let projection = Projection { store: scanned, epoch: 0, relation: 0, columns: vec![0] };
            let (values, hits) = scan_with_cache(snapshot, &projection, || dice.usize(1..8));
            let expected = model.range(scanned.key(&[])..scanned.key(&[0xFF])).map(|(_, value)| value);
            assert!(values.iter().eq(expected), "seed {seed}");
            cached += hits.iter().sum::<usize>();
        }
        assert!(cached > 1000, "seed {seed}: {cached}");
    }
}
