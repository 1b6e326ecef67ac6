//! Minimum-cost circulation: the conserved flow that is nearest to a set of wished-for counts.
//!
//! Every arc starts at its target, which leaves some nodes with a surplus and some with a deficit.
//! Each surplus then travels along a cheapest residual path to a deficit (successive shortest
//! paths). Node potentials keep the costs non-negative for Dijkstra's algorithm, and a search stops
//! at the first deficit, so a local disagreement costs only local work. Every step removes surplus,
//! and the empty flow is always feasible, so the loop ends.
//!
//! Nothing is local at a very wide switch. If searches spend too long there, [`rounds`] does the rest.
//! Nor is it where targets drift along a huge graph. Whatever takes too long, [`bulk`] finishes.

mod bulk;
mod rounds;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Csr;

/// How many moves a node tries at a time, so that a search need not try every case of a switch.
const TURN: usize = 8;
/// How many such turns the searches may take for each arc of the graph.
const TURNS_PER_ARC: usize = 32;
/// How many nodes the searches and rounds may visit for each arc, and in any graph. Compiled functions need far fewer.
const VISITS_PER_ARC: usize = 64;
const MIN_VISITS: usize = 1 << 21;

/// An arc without an upper bound, whose flow costs `weight` for each unit away from `target`.
#[derive(Clone, Copy, Debug)]
pub struct Arc {
    pub from: u32,
    pub to: u32,
    pub target: u64,
    pub weight: u32,
}

/// The flow on each arc of a cheapest circulation.
pub fn circulate(nodes: usize, arcs: &[Arc]) -> Vec<u64> {
    let max_visits = MIN_VISITS.max(VISITS_PER_ARC * arcs.len());
    circulate_within(nodes, arcs, TURNS_PER_ARC * arcs.len(), max_visits)
}

fn circulate_within(nodes: usize, arcs: &[Arc], max_turns: usize, max_visits: usize) -> Vec<u64> {
    let mut solver = Solver::new(nodes, arcs);
    let mut sources = solver.sources();
    if sources.is_empty() {
        return solver.flow;
    }
    // In address order each search would cross everything settled so far. In this order, settled
    // regions merge like the halves of a merge sort.
    let strides = (0..=sources.len().ilog2()).map(|level| 1 << level);
    let merged = strides.flat_map(|stride| sources.iter().skip(stride - 1).step_by(2 * stride));
    sources = merged.copied().collect();
    for &source in &sources {
        while solver.surplus[source as usize] > 0
            && solver.turns < max_turns
            && solver.visits < max_visits
        {
            let sink = solver.nearest_deficit(source);
            solver.augment(source, sink);
        }
    }
    sources.retain(|&source| solver.surplus[source as usize] > 0);
    solver.move_together(&mut sources, max_visits);
    solver.move_in_bulk(sources);
    solver.flow
}

/// A move is an arc's index times two, plus one if it runs against the arc.
struct Solver<'a> {
    arcs: &'a [Arc],
    moves: Csr,
    flow: Vec<u64>,
    surplus: Vec<i128>,
    potential: Vec<i64>,
    distance: Vec<i64>,
    reached_by: Vec<u32>,
    touched: Vec<u32>,
    frontier: BinaryHeap<Reverse<(i64, u32)>>,
    /// Nodes at the distance being settled; most steps are free, and bypass the heap.
    /// Each comes with how many of its moves have been tried.
    level: Vec<(u32, usize)>,
    /// For each node, the move to try next. A search goes on where the last one stopped.
    cursor: Vec<usize>,
    /// How many turns have been taken by nodes that need more than one.
    turns: usize,
    /// How many nodes the searches have visited.
    visits: usize,
}

struct Residual {
    from: u32,
    to: u32,
    cost: i64,
    /// How many units can move at that cost.
    room: u64,
}

impl<'a> Solver<'a> {
    fn new(nodes: usize, arcs: &'a [Arc]) -> Self {
        let mut surplus = vec![0i128; nodes];
        for arc in arcs {
            surplus[arc.from as usize] -= i128::from(arc.target);
            surplus[arc.to as usize] += i128::from(arc.target);
        }
        let flow = arcs.iter().map(|arc| arc.target).collect();
        // Most problems are balanced from the start, and need none of the rest.
        let (nodes, arcs) = match surplus.iter().all(|&it| it == 0) {
            true => (0, &[][..]),
            false => (nodes, arcs),
        };
        Self {
            arcs,
            moves: Csr::positions(nodes, arcs.iter().flat_map(|arc| [arc.from, arc.to])),
            flow,
            surplus,
            potential: vec![0; nodes],
            distance: vec![i64::MAX; nodes],
            reached_by: vec![0; nodes],
            touched: Vec::new(),
            frontier: BinaryHeap::new(),
            level: Vec::new(),
            cursor: vec![0; nodes],
            turns: 0,
            visits: 0,
        }
    }

    fn sources(&self) -> Vec<u32> {
        self.nodes_where(|surplus| surplus > 0)
    }

    fn nodes_where(&self, fits: impl Fn(i128) -> bool) -> Vec<u32> {
        let nodes = 0..self.surplus.len() as u32;
        nodes
            .filter(|&it| fits(self.surplus[it as usize]))
            .collect()
    }

    fn residual(&self, step: u32) -> Residual {
        let index = step as usize / 2;
        let (
            Arc {
                from,
                to,
                target,
                weight,
            },
            flow,
        ) = (self.arcs[index], self.flow[index]);
        let weight = i64::from(weight);
        let (from, to, cost, room) = match step % 2 {
            0 if flow < target => (from, to, -weight, target - flow),
            0 => (from, to, weight, u64::MAX - flow),
            _ if flow > target => (to, from, -weight, flow - target),
            _ => (to, from, weight, flow),
        };
        Residual {
            from,
            to,
            cost,
            room,
        }
    }

    fn nearest_deficit(&mut self, source: u32) -> u32 {
        self.distance[source as usize] = 0;
        self.touched.push(source);
        self.level.push((source, 0));
        let (mut reach, mut settled) = (0, 0);
        let sink = loop {
            if settled == self.level.len() {
                let Reverse((distance, node)) = self
                    .frontier
                    .pop()
                    .expect("a surplus can always flow back to a deficit");
                if distance > self.distance[node as usize] {
                    continue;
                }
                reach = distance;
                self.level.push((node, 0));
            }
            let (node, tried) = self.level[settled];
            settled += 1;
            if self.surplus[node as usize] < 0 {
                break node;
            }
            self.relax(node, tried, reach);
        };
        for node in self.touched.drain(..) {
            let distance = std::mem::replace(&mut self.distance[node as usize], i64::MAX);
            self.potential[node as usize] += (distance - reach).min(0);
        }
        self.visits += settled;
        self.frontier.clear();
        self.level.clear();
        sink
    }

    fn relax(&mut self, node: u32, tried: usize, reach: i64) {
        let mut moves = self.moves.of(node);
        if moves.len() > TURN {
            self.turns += 1;
            let cursor = &mut self.cursor[node as usize];
            let length = TURN.min(moves.len() - tried).min(moves.len() - *cursor);
            if tried + length < moves.len() {
                self.level.push((node, tried + length));
            }
            let start = std::mem::replace(cursor, (*cursor + length) % moves.len());
            moves = &moves[start..start + length];
        }
        for &step in moves {
            let Residual { to, cost, room, .. } = self.residual(step);
            let distance =
                reach + cost + self.potential[node as usize] - self.potential[to as usize];
            if room == 0 || distance >= self.distance[to as usize] {
                continue;
            }
            if self.distance[to as usize] == i64::MAX {
                self.touched.push(to);
            }
            self.distance[to as usize] = distance;
            self.reached_by[to as usize] = step;
            if distance == reach {
                self.level.push((to, 0));
            } else {
                self.frontier.push(Reverse((distance, to)));
            }
        }
    }

    fn send(&mut self, step: u32, amount: u64) {
        let flow = &mut self.flow[step as usize / 2];
        *flow = if step.is_multiple_of(2) {
            *flow + amount
        } else {
            *flow - amount
        };
    }

    fn augment(&mut self, source: u32, sink: u32) {
        let mut amount = self.surplus[source as usize].min(-self.surplus[sink as usize]);
        let mut node = sink;
        while node != source {
            let residual = self.residual(self.reached_by[node as usize]);
            amount = amount.min(residual.room.into());
            node = residual.from;
        }
        node = sink;
        while node != source {
            let step = self.reached_by[node as usize];
            node = self.residual(step).from;
            self.send(step, amount as u64);
        }
        self.surplus[source as usize] -= amount;
        self.surplus[sink as usize] += amount;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const NODES: u32 = 4;

    fn cost(arcs: &[Arc], flow: &[u64]) -> u64 {
        arcs.iter()
            .zip(flow)
            .map(|(arc, f)| arc.target.abs_diff(*f) * u64::from(arc.weight))
            .sum()
    }

    fn is_conserved(arcs: &[Arc], flow: &[u64]) -> bool {
        let mut balance = [0i64; NODES as usize];
        for (arc, &f) in arcs.iter().zip(flow) {
            balance[arc.from as usize] -= f as i64;
            balance[arc.to as usize] += f as i64;
        }
        balance == [0; NODES as usize]
    }

    /// No arc of a cheapest flow needs more than the sum of the targets.
    fn brute_force(arcs: &[Arc], flow: &mut Vec<u64>) -> u64 {
        if flow.len() == arcs.len() {
            return if is_conserved(arcs, flow) {
                cost(arcs, flow)
            } else {
                u64::MAX
            };
        }
        let limit: u64 = arcs.iter().map(|arc| arc.target).sum();
        let tried = (0..=limit).map(|amount| {
            flow.push(amount);
            let best = brute_force(arcs, flow);
            flow.pop();
            best
        });
        tried.min().unwrap()
    }

    fn arc() -> impl Strategy<Value = Arc> {
        (0..NODES, 0..NODES, 0..3u64, 0..6u32).prop_map(|(from, to, target, weight)| Arc {
            from,
            to,
            target,
            weight,
        })
    }

    /// One forest holds all the deficits behind the hub, and has only one surplus at its root.
    #[test]
    fn surpluses_around_one_hub_move_in_few_rounds() {
        let spoke = |node: u32| {
            let arc = |from, to, target| Arc {
                from,
                to,
                target,
                weight: 1,
            };
            let out = u64::from(node % 2 * node);
            [arc(0, node, out), arc(node, 0, u64::from(node) - out)]
        };
        let arcs: Vec<_> = (1..2000).flat_map(spoke).collect();
        let mut solver = Solver::new(2000, &arcs);
        let sources = solver.sources();
        assert!(sources.len() >= 1000);
        assert!(solver.move_in_bulk(sources) < 50);
        assert!(solver.surplus.iter().all(|&left| left == 0));
    }

    proptest! {
        #![proptest_config(crate::support::seeded::seeded(300))]

        #[test]
        fn agrees_with_brute_force(arcs in prop::collection::vec(arc(), 0..7)) {
            let least = brute_force(&arcs, &mut Vec::new());
            for max_turns in [0, usize::MAX] {
                let flow = circulate_within(NODES as usize, &arcs, max_turns, usize::MAX);
                prop_assert!(is_conserved(&arcs, &flow));
                prop_assert_eq!(cost(&arcs, &flow), least);
            }
        }

        #[test]
        fn moves_in_bulk_conserve_the_flow(arcs in prop::collection::vec(arc(), 0..60), max_visits in 0..20usize) {
            prop_assert!(is_conserved(&arcs, &circulate_within(NODES as usize, &arcs, usize::MAX, max_visits)));
        }

        #[test]
        fn rounds_may_take_over_at_any_time(arcs in prop::collection::vec(arc(), 20..60), max_turns in 0..20usize) {
            let flow = circulate_within(NODES as usize, &arcs, max_turns, usize::MAX);
            prop_assert!(is_conserved(&arcs, &flow));
            prop_assert_eq!(cost(&arcs, &flow), cost(&arcs, &circulate_within(NODES as usize, &arcs, usize::MAX, usize::MAX)));
        }
    }
}
