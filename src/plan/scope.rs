//! Which paths a plan may touch.

use std::collections::BTreeMap;

use bstr::BString;

use crate::model::repo_path;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum ScopeDepth {
    /// The path is only traversed, or created, as an ancestor of a path in scope.
    #[default]
    AncestorOnly,
    /// The path alone, covered or not.
    PathOnly,
    /// The path and its covered descendants.
    Covered,
    /// The path and all descendants, covered or not, because it obstructs the target.
    Recursive,
}

#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub depth: ScopeDepth,
    children: BTreeMap<BString, Scope>,
}

impl Scope {
    pub const fn from_depth(depth: ScopeDepth) -> Scope {
        Scope { depth, children: BTreeMap::new() }
    }

    pub fn from_paths(paths: impl IntoIterator<Item = impl AsRef<[u8]>>, depth: ScopeDepth) -> Scope {
        Scope::default().with_paths(paths, depth)
    }

    /// Sets the depth of `paths`. Their ancestors keep their inherited depth.
    pub fn with_paths(
        mut self,
        paths: impl IntoIterator<Item = impl AsRef<[u8]>>,
        depth: ScopeDepth,
    ) -> Scope {
        // Ancestors first, so that intermediate directories inherit their depth.
        let mut paths: Vec<_> = paths.into_iter().collect();
        paths.sort_by_key(|path| path.as_ref().len());
        for path in paths {
            let leaf = repo_path::iter_components(path.as_ref()).fold(&mut self, |scope, name| {
                let inherited_depth =
                    if scope.depth >= ScopeDepth::Covered { scope.depth } else { ScopeDepth::AncestorOnly };
                scope.children.entry(name.into()).or_insert(Scope::from_depth(inherited_depth))
            });
            leaf.depth = depth;
        }
        self
    }

    /// The union of both scopes.
    pub fn merge(self, other: Scope) -> Scope {
        let merge_child = |name: &BString| {
            let children = [&self, &other].into_iter().filter_map(|scope| scope.get_child(name).cloned());
            Some((name.clone(), children.reduce(Scope::merge)?))
        };
        let children = self
            .children
            .keys()
            .chain(other.children.keys().filter(|name| !self.children.contains_key(*name)));
        Scope { depth: self.depth.max(other.depth), children: children.filter_map(merge_child).collect() }
    }

    pub fn get_child(&self, name: &[u8]) -> Option<&Scope> {
        static COVERED: Scope = Scope::from_depth(ScopeDepth::Covered);
        match self.depth {
            ScopeDepth::Recursive => Some(&RECURSIVE_SCOPE),
            ScopeDepth::Covered => Some(self.children.get(name).unwrap_or(&COVERED)),
            ScopeDepth::AncestorOnly | ScopeDepth::PathOnly => self.children.get(name),
        }
    }
}

pub static RECURSIVE_SCOPE: Scope = Scope::from_depth(ScopeDepth::Recursive);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::scope::ScopeDepth::*;

    fn get_depth(scope: &Scope, path: &str) -> Option<ScopeDepth> {
        path.split('/')
            .try_fold(scope, |scope, name| scope.get_child(name.as_bytes()))
            .map(|scope| scope.depth)
    }

    #[test]
    fn only_recursive_depths_include_descendants() {
        for (depth, descendant_depth) in
            [(PathOnly, None), (Covered, Some(Covered)), (Recursive, Some(Recursive))]
        {
            let scope = Scope::from_paths(["a/b"], depth);
            let depths = ["a", "a/b", "a/b/c/d", "a/bc", "x"].map(|path| get_depth(&scope, path));
            assert_eq!(depths, [Some(AncestorOnly), Some(depth), descendant_depth, None, None]);
        }
    }

    #[test]
    fn nested_path_keeps_its_siblings_in_scope_in_either_order() {
        for paths in [["a", "a/b/c"], ["a/b/c", "a"]] {
            assert_eq!(get_depth(&Scope::from_paths(paths, Covered), "a/b/sibling"), Some(Covered));
        }
    }

    #[test]
    fn with_paths_changes_only_the_depth_of_those_paths() {
        let scope = Scope::from_depth(Covered).with_paths(["a/b"], Recursive);
        let depths = ["a", "a/sibling", "a/b/c"].map(|path| get_depth(&scope, path));
        assert_eq!(depths, [Some(Covered), Some(Covered), Some(Recursive)]);
    }
}
