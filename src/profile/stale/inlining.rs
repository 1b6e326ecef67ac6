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
/// How many it may grow by, beyond twice the larger of the two functions. Each side's growth makes room for the other's.
const MAX_SPARE_BLOCKS: usize = 600;
/// If this much of both functions is found, the calls that are left over were not inlined.
const WELL_FOUND: f32 = 0.8;
/// How much of a graft must be found. A function that is in both builds has counts of its own to lose.
const FOUND_OF_PAIRED: f32 = 0.1;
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

impl<'a> Instance<'a> {
    pub fn root(function: FunctionIndex, body: &'a Body) -> Self {
        Self {
            function,
            body,
            site: None,
            share: 1.0,
        }
    }
}

/// The graphs of two paired functions, with the callees that belong in them, and their matching.
pub fn match_inlined<'a>(
    builds: &'a Builds,
    old: Instance<'a>,
    new: Instance<'a>,
) -> ([Graph<'a>; 2], Matching) {
    let mut trees = [Tree::new(vec![old]), Tree::new(vec![new])];
    expand(builds, &mut trees);
    let mut instances = trees.map(|tree| tree.instances);
    let (mut may_grow, mut may_prune) = (true, true);
    loop {
        let graphs = std::mem::take(&mut instances).map(Graph::new);
        let is_final = |found: [Vec<f32>; 2], one_sided: [Vec<(usize, usize)>; 2]| {
            if std::mem::take(&mut may_grow)
                && found[0][0].min(found[1][0]) < WELL_FOUND
                && let Some(grown) = grow(builds, &graphs, one_sided)
            {
                instances = grown;
                return false;
            }
            instances = [0, 1].map(|side| {
                let least = |function| match builds.pairing.pair_of(side, function) {
                    Some(_) => FOUND_OF_PAIRED,
                    None => FOUND_OF_UNPAIRED,
                };
                let copies = graphs[side].instances.iter().zip(&found[side]);
                prune(copies.map(|(copy, &found)| (*copy, found >= least(copy.function))))
            });
            !std::mem::take(&mut may_prune)
                || (0..2).all(|side| instances[side].len() == found[side].len())
        };
        if let Some(matching) = match_blocks(builds, &graphs[0], &graphs[1], is_final) {
            return (graphs, matching);
        }
    }
}

/// Grafts the `one_sided` calls of functions that both sides call, as when only some calls were inlined.
fn grow<'a>(
    builds: &'a Builds,
    graphs: &[Graph<'a>; 2],
    one_sided: [Vec<(usize, usize)>; 2],
) -> Option<[Vec<Instance<'a>>; 2]> {
    if one_sided.iter().all(Vec::is_empty) {
        return None;
    }
    let mut trees = [0, 1].map(|side| Tree::new(graphs[side].instances.clone()));
    let [mut gone, come] = [0, 1].map(|side| {
        trees[side].sites(|site| {
            one_sided[side]
                .binary_search(&(site.instance, site.call))
                .is_ok()
        })
    });
    gone.sort_by(|a, b| b.count.total_cmp(&a.count));
    inline(builds, &mut trees, &gone, &come).then(|| {
        expand(builds, &mut trees);
        trees.map(|tree| tree.instances)
    })
}

/// Whether any of the old and the new sites fitted.
fn inline<'a>(
    builds: &'a Builds,
    [old, new]: &mut [Tree<'a>; 2],
    gone: &[Site],
    come: &[Site],
) -> bool {
    let before = old.blocks + new.blocks;
    let roots = [&*old, &*new].map(|tree| tree.instances[0].body.blocks.len());
    let most = 2 * roots[0].max(roots[1]) + MAX_SPARE_BLOCKS;
    let room = |other: &Tree| (2 * other.blocks + SPARE_BLOCKS).min(most);
    old.inline(gone, room(new), |callee| {
        builds
            .counted_body(callee)
            .filter(|body| body.entries() > 0.0)
    });
    new.inline(come, room(old), |callee| {
        (!builds.is_opaque(callee)).then(|| builds.new_body(callee))
    });
    old.blocks + new.blocks > before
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

/// Grafts the calls of functions that only one side calls.
fn expand<'a>(builds: &'a Builds, trees: &mut [Tree<'a>; 2]) {
    let successor = |function| builds.pairing.successor(function);
    let predecessor = |function: FunctionIndex| builds.pairing.old_of[function];
    for _ in 0..ROUNDS {
        let [old, new] = &*trees;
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
        if !inline(builds, trees, &vanished, &appeared) && !inline(builds, trees, &gone, &come) {
            break;
        }
    }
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
    fn new(instances: Vec<Instance<'a>>) -> Self {
        let mut tree = Self {
            instances: Vec::new(),
            open: Vec::new(),
            blocks: 0,
        };
        let inlined: FxHashSet<_> = instances.iter().filter_map(|it| it.site).collect();
        instances
            .into_iter()
            .for_each(|instance| tree.push(instance));
        (tree.open).retain(|site| !inlined.contains(&(site.instance, site.call)));
        tree
    }

    fn push(&mut self, instance: Instance<'a>) {
        let is_ordinary = instance.body.ordinary_blocks();
        self.open.extend(
            instance
                .body
                .calls
                .iter()
                .enumerate()
                .filter_map(|(index, call)| {
                    let count = call.count as f64 * instance.share;
                    // Clean-up code calls destructors that other code has inlined.
                    is_ordinary[call.block as usize].then_some(())?;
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

    fn inline(
        &mut self,
        sites: &[Site],
        max_blocks: usize,
        body_of: impl Fn(FunctionIndex) -> Option<&'a Body>,
    ) {
        let mut inlined = FxHashSet::default();
        for site in sites {
            let Some(body) = body_of(site.callee) else {
                continue;
            };
            let fits = self.blocks + body.blocks.len() <= max_blocks;
            if fits && body.blocks.iter().any(|block| block.end == End::Return) {
                let share = (site.count / body.entries().max(1.0)).min(1.0);
                self.push(Instance {
                    function: site.callee,
                    body,
                    site: Some((site.instance, site.call)),
                    share,
                });
                inlined.insert((site.instance, site.call));
            }
        }
        self.open
            .retain(|site| !inlined.contains(&(site.instance, site.call)));
    }
}
