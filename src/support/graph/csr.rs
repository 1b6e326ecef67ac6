//! Compressed sparse rows: many short lists in two allocations.

use crate::support::ids::Id;

/// A list for each node. The items are nodes or edges by default.
#[derive(Debug, Clone)]
pub struct Csr<T = u32> {
    /// Where each list starts, and then where the last one ends.
    starts: Vec<u32>,
    items: Vec<T>,
}

impl<T> Default for Csr<T> {
    fn default() -> Self {
        Self::with_capacity(0, 0)
    }
}

impl<T> Csr<T> {
    pub fn with_capacity(lists: usize, items: usize) -> Self {
        let mut starts = Vec::with_capacity(lists + 1);
        starts.push(0);
        Self {
            starts,
            items: Vec::with_capacity(items),
        }
    }

    /// Gives each of `nodes` nodes the items that are paired with it, in the order they come.
    pub fn grouped(nodes: usize, pairs: impl Iterator<Item = (impl Id, T)> + Clone) -> Self
    where
        T: Copy,
    {
        // Counts stand two places on, so that filling moves each start to its own place.
        let mut starts = vec![0u32; nodes + 2];
        pairs
            .clone()
            .for_each(|(node, _)| starts[node.index() + 2] += 1);
        for node in 2..starts.len() {
            starts[node] += starts[node - 1];
        }
        let mut items = match pairs.clone().next() {
            Some((_, filler)) => vec![filler; starts[nodes + 1] as usize],
            None => Vec::new(),
        };
        pairs.for_each(|(node, item)| {
            let next = &mut starts[node.index() + 1];
            items[*next as usize] = item;
            *next += 1;
        });
        starts.pop();
        Self { starts, items }
    }

    pub fn clear(&mut self) {
        self.starts.truncate(1);
        self.items.clear();
    }

    /// Adds the next node's list: what `append` appends.
    #[inline]
    pub fn push_with(&mut self, append: impl FnOnce(&mut Vec<T>)) -> &mut [T] {
        let start = self.items.len();
        append(&mut self.items);
        self.starts.push(self.items.len() as u32);
        &mut self.items[start..]
    }

    /// Adds the next node's list.
    #[inline]
    pub fn push(&mut self, items: impl IntoIterator<Item = T>) -> &mut [T] {
        self.push_with(|all| all.extend(items))
    }

    #[inline]
    pub fn of(&self, node: impl Id) -> &[T] {
        &self.items[self.starts[node.index()] as usize..self.starts[node.index() + 1] as usize]
    }

    /// The items of all lists.
    pub fn all(&self) -> &[T] {
        &self.items
    }

    /// The same lists, with each item changed.
    pub fn map<U>(self, change: impl FnMut(T) -> U) -> Csr<U> {
        Csr {
            starts: self.starts,
            items: self.items.into_iter().map(change).collect(),
        }
    }

    pub fn nodes(&self) -> usize {
        self.starts.len() - 1
    }
}

impl<I: Id> Csr<I> {
    /// For each node, the positions at which it occurs in `owners`, ascending. Given the sources of
    /// a list of edges, these are the edges that leave each node.
    pub fn positions(nodes: usize, owners: impl Iterator<Item = impl Id> + Clone) -> Self {
        let pairs = owners.enumerate();
        Self::grouped(
            nodes,
            pairs.map(|(position, node)| (node, I::new(position))),
        )
    }

    /// Turns lists of successors into lists of predecessors, each ascending.
    pub fn reversed(&self) -> Self {
        let edges = (0..self.nodes())
            .map(I::new)
            .flat_map(|from| self.of(from).iter().map(move |&to| (to, from)));
        Self::grouped(self.nodes(), edges)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const NODES: u32 = 6;

    proptest! {
        #![proptest_config(crate::support::seeded::seeded(200))]

        #[test]
        fn each_list_is_the_edges_filtered_by_their_node(
            edges in prop::collection::vec((0..NODES, 0..NODES), 0..30),
        ) {
            let successors = Csr::grouped(NODES as usize, edges.iter().copied());
            let positions: Csr = Csr::positions(NODES as usize, edges.iter().map(|edge| edge.0));
            let predecessors = successors.reversed();
            let mut pushed = Csr::default();
            pushed.push([7]);
            pushed.clear();
            for node in 0..NODES {
                let leaving = (0..).zip(&edges).filter(|(_, edge)| edge.0 == node);
                let (at, targets): (Vec<u32>, Vec<u32>) = leaving.map(|(at, edge)| (at, edge.1)).unzip();
                let mut sources: Vec<u32> = edges.iter().filter(|edge| edge.1 == node).map(|edge| edge.0).collect();
                sources.sort_unstable();
                pushed.push(targets.iter().copied());
                prop_assert_eq!(successors.of(node), &targets);
                prop_assert_eq!(pushed.of(node), targets);
                prop_assert_eq!(positions.of(node), at);
                prop_assert_eq!(predecessors.of(node), sources);
            }
            prop_assert_eq!(pushed.all(), successors.all());
            prop_assert_eq!(successors.nodes(), NODES as usize);
        }
    }
}
