//! Decides which callees to treat as inlined, so that two versions of a function hold the same code.
//!
//! If the old `f` calls `g` and the new one does not, `g` was probably inlined: its blocks are
//! grafted into the old `f`, with the share of its counts that this call accounts for. If only the
//! new `f` calls `h`, then `h` was probably cut out of it, and is grafted into the new `f`. A callee
//! that was renamed, or paired with the wrong namesake, is grafted on both sides and so matched too.
//!
//! A call may also come or go with the source. Then the callee's code is not found on the other
//! side, and the graft is undone.

use rustc_hash::FxHashSet;

use super::Builds;
use super::blocks::{Matching, match_blocks};
use super::graph::Graph;
use super::model::{Body, End, FunctionIndex};

/// How many calls deep grafts may nest.
const ROUNDS: usize = 6;
/// How many blocks a side may grow by, beyond twice the other side's size.
const SPARE_BLOCKS: usize = 150;
/// How much of a graft must be found. A function that is in both builds has counts of its own to lose.
const FOUND_OF_PAIRED: f32 = 0.22;
const FOUND_OF_UNPAIRED: f32 = 0.1;

/// One copy of a function in an expanded graph. The first is the function being matched.
#[derive(Clone, Copy)]
pub struct Instance<'a> {
    pub function: FunctionIndex,
    pub body: &'a Body,
    /// The earlier instance, and the call in it, that this one stands in for.
    pub site: Option<(usize, usize)>,
    /// The share of the body's counts that belongs to this copy.
    pub share: f64,
}

/// The graphs of two paired functions, with the callees that belong in them, and their matching.
pub fn match_inlined<'a>(
    builds: &'a Builds,
    old: Instance<'a>,
    new: Instance<'a>,
) -> ([Graph<'a>; 2], Matching) {
    let (mut instances, mut may_prune) = (expand(builds, old, new), true);
    loop {
        let graphs = std::mem::take(&mut instances).map(Graph::new);
        let keeps_all = |found: [Vec<f32>; 2]| {
            instances = [0, 1].map(|side| {
                let least = |function| match builds.pairing.pair_of(side, function) {
                    Some(_) => FOUND_OF_PAIRED,
                    None => FOUND_OF_UNPAIRED,
                };
                let grafts = graphs[side].instances.iter().zip(&found[side]);
                prune(grafts.map(|(graft, &found)| (*graft, found >= least(graft.function))))
            });
            !may_prune
                || [0, 1]
                    .iter()
                    .all(|&side| instances[side].len() == found[side].len())
        };
        if let Some(matching) = match_blocks(builds, &graphs[0], &graphs[1], keeps_all) {
            return (graphs, matching);
        }
        may_prune = false;
    }
}

/// The first instance, and the others that are marked and whose callers stay.
fn prune<'a>(instances: impl Iterator<Item = (Instance<'a>, bool)>) -> Vec<Instance<'a>> {
    let (mut kept, mut positions) = (Vec::new(), Vec::<Option<usize>>::new());
    for (instance, is_marked) in instances {
        let site = instance
            .site
            .and_then(|(parent, call)| Some((positions[parent]?, call)));
        let stays = kept.is_empty() || is_marked && site.is_some();
        positions.push(stays.then_some(kept.len()));
        kept.extend(stays.then_some(Instance { site, ..instance }));
    }
    kept
}

/// The instances of the old and of the new side.
fn expand<'a>(builds: &'a Builds, old: Instance<'a>, new: Instance<'a>) -> [Vec<Instance<'a>>; 2] {
    let (mut old, mut new) = (Tree::new(old), Tree::new(new));
    let successor = |function| builds.pairing.successor(function);
    let predecessor = |function: FunctionIndex| builds.pairing.old_of[function as usize];
    for _ in 0..ROUNDS {
        let (old_callees, new_callees) = (old.callees(), new.callees());
        let mut gone = old.sites(|site| {
            site.count > 0.0
                && !successor(site.callee).is_some_and(|f| new_callees.contains(&f))
                && builds
                    .counted_body(site.callee)
                    .is_some_and(|body| body.entries() > 0.0)
        });
        let come =
            new.sites(|site| !predecessor(site.callee).is_some_and(|f| old_callees.contains(&f)));
        // A function that one build lacks may hold the very calls that the other side misses.
        let mut vanished = gone.clone();
        vanished.retain(|site| successor(site.callee).is_none());
        let mut appeared = come.clone();
        appeared.retain(|site| predecessor(site.callee).is_none());
        gone.sort_by(|a, b| b.count.total_cmp(&a.count));
        vanished.sort_by(|a, b| b.count.total_cmp(&a.count));
        let mut graft = |gone: &[Site], come: &[Site]| {
            let before = old.blocks + new.blocks;
            old.graft(gone, new.blocks, |callee| builds.counted_body(callee));
            new.graft(come, old.blocks, |callee| {
                (!builds.is_opaque(callee)).then(|| builds.new_body(callee))
            });
            old.blocks + new.blocks > before
        };
        if !graft(&vanished, &appeared) && !graft(&gone, &come) {
            break;
        }
    }
    [old.instances, new.instances]
}

#[derive(Clone, Copy)]
struct Site {
    instance: usize,
    call: usize,
    callee: FunctionIndex,
    count: f64,
}

struct Tree<'a> {
    instances: Vec<Instance<'a>>,
    /// The direct calls that are still calls.
    open: Vec<Site>,
    blocks: usize,
}

impl<'a> Tree<'a> {
    fn new(root: Instance<'a>) -> Self {
        let mut tree = Self {
            instances: Vec::new(),
            open: Vec::new(),
            blocks: 0,
        };
        tree.push(root);
        tree
    }

    fn push(&mut self, instance: Instance<'a>) {
        self.open.extend(
            instance
                .body
                .calls
                .iter()
                .enumerate()
                .filter_map(|(index, call)| {
                    let count = call.count as f64 * instance.share;
                    Some(Site {
                        instance: self.instances.len(),
                        call: index,
                        callee: call.callee?,
                        count,
                    })
                }),
        );
        self.blocks += instance.body.blocks.len();
        self.instances.push(instance);
    }

    /// Those of calls through pointers too, which another build may make directly.
    fn callees(&self) -> FxHashSet<FunctionIndex> {
        let calls = self
            .instances
            .iter()
            .flat_map(|instance| &instance.body.calls);
        let targets = calls.flat_map(|call| &call.targets).map(|target| target.0);
        self.open
            .iter()
            .map(|site| site.callee)
            .chain(targets)
            .collect()
    }

    fn sites(&self, wanted: impl Fn(&Site) -> bool) -> Vec<Site> {
        self.open
            .iter()
            .copied()
            .filter(|site| wanted(site) && !self.is_recursive(site))
            .collect()
    }

    fn is_recursive(&self, site: &Site) -> bool {
        let mut callers =
            std::iter::successors(Some(site.instance), |&i| Some(self.instances[i].site?.0));
        callers.any(|instance| self.instances[instance].function == site.callee)
    }

    fn graft(
        &mut self,
        sites: &[Site],
        other_blocks: usize,
        body_of: impl Fn(FunctionIndex) -> Option<&'a Body>,
    ) {
        let mut grafted = FxHashSet::default();
        for site in sites {
            let Some(body) = body_of(site.callee) else {
                continue;
            };
            let fits = self.blocks + body.blocks.len() <= 2 * other_blocks + SPARE_BLOCKS;
            if fits && body.blocks.iter().any(|block| block.end == End::Return) {
                let share = (site.count / body.entries().max(1.0)).min(1.0);
                self.push(Instance {
                    function: site.callee,
                    body,
                    site: Some((site.instance, site.call)),
                    share,
                });
                grafted.insert((site.instance, site.call));
            }
        }
        self.open
            .retain(|site| !grafted.contains(&(site.instance, site.call)));
    }
}
