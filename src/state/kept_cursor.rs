//! A cursor that is used again for the next scan towards the same bound. That saves `lag` about 15% of its CPU time.

use std::sync::Arc;

use super::store::{Cursor, Store};

self_cell::self_cell!(
    struct OwnedCursor {
        owner: Arc<Store>,
        #[covariant]
        dependent: Cursor,
    }
);

/// It sees the store as it was when it was opened, so it must not outlive a write.
pub struct KeptCursor {
    /// The end of the range that it moves towards.
    bound: Vec<u8>,
    cursor: OwnedCursor,
}

impl KeptCursor {
    /// At the first key of `from..to` in its direction. `last` is the one that was last used in that direction.
    pub fn over(store: &Arc<Store>, last: Option<Self>, from: &[u8], to: &[u8], is_backward: bool) -> Self {
        let (start, bound) = if is_backward { (to, from) } else { (from, to) };
        let mut this = last.filter(|last| last.bound == bound).unwrap_or_else(|| Self {
            bound: bound.to_vec(),
            cursor: OwnedCursor::new(store.clone(), |store| store.cursor_towards(bound, is_backward)),
        });
        this.with(|cursor| cursor.seek(start));
        this
    }

    pub fn with<T>(&mut self, read: impl FnOnce(&mut Cursor) -> T) -> T {
        self.cursor.with_dependent_mut(|_, cursor| read(cursor))
    }
}
