//! A bounded cache of parsed trees.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::RwLock;

use crate::model::{Oid, Tree};

/// Directory entries per generation, at about 90 bytes each.
const MAX_GENERATION_ENTRIES: usize = 200_000;
/// A traversal alternates between a few trees, which must stay cached even if each exceeds the entry limit.
const MIN_GENERATION_TREES: usize = 8;

/// Approximates LRU with two generations, so that a hit on a recent tree needs only a read lock.
#[derive(Default)]
pub struct TreeCache(RwLock<Generations>);

#[derive(Default)]
struct Generations {
    current: HashMap<Oid, Arc<Tree>>,
    previous: HashMap<Oid, Arc<Tree>>,
    current_entry_count: usize,
}

impl TreeCache {
    pub fn get_tree(&self, id: Oid) -> Option<Arc<Tree>> {
        let generations = self.0.read();
        if let Some(tree) = generations.current.get(&id) {
            return Some(tree.clone());
        }
        let tree = generations.previous.get(&id)?.clone();
        drop(generations);
        self.insert_tree(id, tree.clone());
        Some(tree)
    }

    pub fn contains_tree(&self, id: Oid) -> bool {
        let generations = self.0.read();
        generations.current.contains_key(&id) || generations.previous.contains_key(&id)
    }

    pub fn insert_tree(&self, id: Oid, tree: Arc<Tree>) {
        let mut generations = self.0.write();
        let Generations { current, previous, current_entry_count } = &mut *generations;
        let mut evicted = HashMap::default();
        if *current_entry_count > MAX_GENERATION_ENTRIES && current.len() >= MIN_GENERATION_TREES {
            evicted = std::mem::replace(previous, std::mem::take(current));
            *current_entry_count = 0;
        }
        *current_entry_count += tree.entries.len() + 1;
        current.insert(id, tree);
        // Deallocation is slow, so it happens outside the lock.
        drop(generations);
        drop(evicted);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Node, ObjectKind};

    #[test]
    fn evicts_unused_trees_and_retains_a_tree_in_use() {
        let hash_index = |index: usize| Oid::from_content(ObjectKind::Tree, &index.to_le_bytes());
        let entries = vec![("name".into(), Node::Link(hash_index(0))); 10_000];
        let (cache, tree) = (TreeCache::default(), Arc::new(Tree { entries, ..Tree::default() }));
        for index in 0..600 {
            cache.insert_tree(hash_index(index), tree.clone());
            assert!(cache.get_tree(hash_index(0)).is_some());
        }
        let cached_count = (0..600).filter(|&index| cache.contains_tree(hash_index(index))).count();
        assert!((20..=42).contains(&cached_count), "{cached_count} trees are cached");
    }
}
