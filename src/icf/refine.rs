//! Splits classes of nodes until the members of each link to the same classes, in the same order.
//!
//! Comparing every node again in each round is quadratic on a chain of twins, where a round
//! settles one link. As in Hopcroft's algorithm, a round here looks only at the links to nodes
//! that changed class in the last, and the largest piece of a split class keeps its number. A node
//! thus changes class at most log n times, and the whole takes O(links · log² n).

use std::ops::Range;

use rayon::prelude::*;

use crate::support::sorted::run_of;

/// A round with fewer classes than twice this is not worth a second thread.
const CLASSES_PER_TASK: usize = 256;

pub(super) struct Partition {
    /// The nodes, class by class.
    order: Vec<u32>,
    /// By node: where it is in `order`, and its class.
    positions: Vec<u32>,
    classes: Vec<u32>,
    /// By class: its part of `order`.
    spans: Vec<Range<u32>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Link {
    to: u32,
    from: u32,
    /// Its position among the links of `from`.
    slot: u32,
}

/// That a link of `node` now leads to a new class.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Change {
    class: u32,
    node: u32,
    slot: u32,
    new_class: u32,
}

impl Partition {
    /// Of the nodes below `count`, each that is in none of the disjoint `classes` stands alone.
    pub fn new(count: usize, classes: impl Iterator<Item = impl Iterator<Item = u32>>) -> Self {
        let mut partition = Self {
            order: Vec::with_capacity(count),
            positions: vec![0; count],
            classes: vec![u32::MAX; count],
            spans: Vec::new(),
        };
        classes.for_each(|class| partition.add_class(class));
        for node in 0..count as u32 {
            if partition.class_of(node) == u32::MAX {
                partition.add_class([node].into_iter());
            }
        }
        partition
    }

    fn add_class(&mut self, nodes: impl Iterator<Item = u32>) {
        let start = self.order.len() as u32;
        for node in nodes {
            self.positions[node as usize] = self.order.len() as u32;
            self.classes[node as usize] = self.spans.len() as u32;
            self.order.push(node);
        }
        self.spans.push(start..self.order.len() as u32);
    }

    pub fn class_of(&self, node: u32) -> u32 {
        self.classes[node as usize]
    }

    pub fn is_alone(&self, node: u32) -> bool {
        self.spans[self.class_of(node) as usize].len() == 1
    }

    /// `graph` gives nodes with the nodes that they link to.
    pub fn refine(&mut self, graph: impl Iterator<Item = (u32, impl Iterator<Item = u32>)>) {
        let links_of = |(from, targets)| {
            Iterator::zip(targets, 0..).map(move |(to, slot)| Link { to, from, slot })
        };
        let mut links: Vec<Link> = graph.flat_map(links_of).collect();
        links.par_sort_unstable();
        let mut changes: Vec<Change> = links.iter().filter_map(|it| self.change(it)).collect();
        let mut moved = Vec::new();
        while !changes.is_empty() {
            changes.par_sort_unstable();
            let touched: Vec<&[Change]> = changes.chunk_by(|a, b| a.class == b.class).collect();
            let touched = touched.into_par_iter().with_min_len(CLASSES_PER_TASK);
            for nodes in touched.map(nodes_by_change).collect::<Vec<_>>() {
                self.split(&nodes, &mut moved);
            }
            let incoming = (moved.drain(..)).flat_map(|node| run_of(&links, |link| link.to, node));
            changes = incoming.filter_map(|link| self.change(link)).collect();
        }
    }

    fn change(&self, link: &Link) -> Option<Change> {
        (!self.is_alone(link.from)).then(|| Change {
            class: self.class_of(link.from),
            node: link.from,
            slot: link.slot,
            new_class: self.class_of(link.to),
        })
    }

    /// Cuts one class into the runs of `nodes` with equal changes, and the untouched rest.
    fn split(&mut self, nodes: &[&[Change]], moved: &mut Vec<u32>) {
        let class = nodes[0][0].class as usize;
        let Range { mut start, end } = self.spans[class];
        let mut pieces = Vec::new();
        for run in nodes.chunk_by(|a, b| effect(a).eq(effect(b))) {
            pieces.push(start..start + run.len() as u32);
            for changes in run {
                self.move_to(changes[0].node, start);
                start += 1;
            }
        }
        pieces.extend((start < end).then_some(start..end));
        pieces.sort_by_key(|piece| piece.len());
        self.spans[class] = pieces.pop().expect("a touched class has a node");
        for piece in pieces {
            for &node in &self.order[piece.start as usize..piece.end as usize] {
                self.classes[node as usize] = self.spans.len() as u32;
                moved.push(node);
            }
            self.spans.push(piece);
        }
    }

    fn move_to(&mut self, node: u32, position: u32) {
        let (other, from) = (self.order[position as usize], self.positions[node as usize]);
        self.order.swap(from as usize, position as usize);
        self.positions.swap(node as usize, other as usize);
    }
}

/// The changes of each node of one class, with equal ones side by side.
fn nodes_by_change(changes: &[Change]) -> Vec<&[Change]> {
    let mut nodes: Vec<&[Change]> = changes.chunk_by(|a, b| a.node == b.node).collect();
    nodes.sort_by(|a, b| effect(a).cmp(effect(b)));
    nodes
}

fn effect(changes: &[Change]) -> impl Iterator<Item = (u32, u32)> {
    changes.iter().map(|it| (it.slot, it.new_class))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const NODES: usize = 12;

    /// The definition: two nodes are equal unless their labels differ, or a pair of their links does.
    fn equal_pairs(graph: &[(u8, Vec<u32>)]) -> Vec<Vec<bool>> {
        let mut equal = vec![vec![true; NODES]; NODES];
        for _ in 0..=NODES {
            let same = |a: &(u8, Vec<u32>), b: &(u8, Vec<u32>)| {
                let mut links = a.1.iter().zip(&b.1);
                a.0 == b.0 && links.all(|(&x, &y)| equal[x as usize][y as usize])
            };
            let row = |a| graph.iter().map(|b| same(a, b)).collect();
            equal = graph.iter().map(row).collect();
        }
        equal
    }

    fn node() -> impl Strategy<Value = (u8, Vec<u32>)> {
        let links = |label| prop::collection::vec(0..NODES as u32, usize::from(label));
        prop::sample::select(vec![0u8, 1, 1, 1, 1, 2])
            .prop_flat_map(move |it| (Just(it), links(it)))
    }

    proptest! {
        #![proptest_config(crate::support::seeded::seeded(256))]

        #[test]
        fn classes_match_the_definition(graph in prop::collection::vec(node(), NODES)) {
            let graph = &graph;
            let labelled = |label| (0..NODES as u32).filter(move |&it| graph[it as usize].0 == label);
            let mut partition = Partition::new(NODES, (0..3).map(labelled));
            partition.refine((0..).zip(graph.iter().map(|node| node.1.iter().copied())));
            for (row, a) in equal_pairs(graph).into_iter().zip(0..) {
                for (is_equal, b) in row.into_iter().zip(0..) {
                    prop_assert_eq!(partition.class_of(a) == partition.class_of(b), is_equal);
                }
            }
        }
    }

    #[test]
    fn two_long_chains_pair_up_link_by_link() {
        const LENGTH: u32 = 20_000;
        let classes = [0..2 * LENGTH, 2 * LENGTH..2 * LENGTH + 2];
        let mut partition = Partition::new(2 * LENGTH as usize + 2, classes.into_iter());
        partition.refine((0..2 * LENGTH).map(|node| (node, [node + 2].into_iter())));
        for node in (0..2 * LENGTH).step_by(2) {
            assert_eq!(partition.class_of(node), partition.class_of(node + 1));
        }
        assert_eq!(partition.spans.len() as u32, LENGTH + 1);
    }
}
