//! Recently committed values. A RocksDB read costs as much as decoding several records.

use foldhash::HashMap;

/// What an entry costs beyond its bytes: two allocations and a slot in a table.
pub const ENTRY_OVERHEAD: usize = 112;

/// Two generations: when the young one has used half the budget, the old one is dropped.
#[derive(Default)]
pub struct Cache {
    young: HashMap<Vec<u8>, Vec<u8>>,
    old: HashMap<Vec<u8>, Vec<u8>>,
    young_bytes: usize,
    old_bytes: usize,
}

impl Cache {
    pub fn get(&self, key: &[u8]) -> Option<&[u8]> {
        self.young.get(key).or_else(|| self.old.get(key)).map(Vec::as_slice)
    }

    pub fn set(&mut self, key: Vec<u8>, value: Option<Vec<u8>>, budget: usize) {
        let overhead = key.len() + ENTRY_OVERHEAD;
        let replaced = match value {
            Some(value) => {
                self.young_bytes += overhead + value.capacity();
                self.young.insert(key, value)
            }
            None => {
                self.old.remove(&key);
                self.young.remove(&key)
            }
        };
        self.young_bytes -= replaced.map_or(0, |value| overhead + value.capacity());
        if self.young_bytes > budget / 2 {
            self.old = std::mem::take(&mut self.young);
            self.old_bytes = std::mem::take(&mut self.young_bytes);
        }
    }

    pub fn bytes(&self) -> usize {
        self.young_bytes + self.old_bytes
    }
}
