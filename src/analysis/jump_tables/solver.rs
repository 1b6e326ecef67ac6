//! Works out where one indirect jump goes.

use rustc_hash::FxHashMap;

use super::bounds::Proof;
use super::encoding::{IndexRange, TableEncoding};
use super::entries::Rejection;
use super::shape::{Dispatch, Shape, Sum};
use super::slicer::{Definition, Slicer};
use super::targets::Targets;
use super::trace::Place;
use crate::analysis::cfg::{AnalysisInputs, BlockId, Cfg, JumpTable, ResolvedTargets};
use crate::analysis::scan::Frames;

/// The most blocks on a path that finds a table's shape, and on one that finds its guard.
const SHAPE_BLOCKS: usize = 4;
const GUARD_BLOCKS: usize = 7;
/// A path of more operations than this is not made longer.
const LONG_PATH: usize = 600;
/// How many paths are tried for one jump, beyond those for each block that leads straight to it.
const SPARE_PATHS: usize = 48;
/// How often a table's address is looked for again when the nearest constant gives no table.
const RETRIES: usize = 3;

#[derive(Debug)]
pub(crate) enum Resolution {
    /// It goes through these tables, by their position in the solver, or to these fixed targets.
    Resolved {
        tables: Vec<usize>,
        fixed: Vec<u64>,
    },
    /// It goes to a pointer, with no frame left behind.
    TailCall {
        /// Whether its own block drops the frame, as no jump to a label would.
        follows_epilogue: bool,
    },
    /// It reads a table at this address whose entries lead into another function.
    Borrowed(u64),
    Unresolved,
}

/// What the paths to one jump have shown.
#[derive(Default)]
struct Findings {
    uses: Vec<(TableEncoding, IndexRange)>,
    fixed: Vec<u64>,
    /// The constants that were found far from the jump, and those that gave no table.
    trusted: Vec<u64>,
    rejected: Vec<u64>,
    /// Whether the target is arithmetic on an offset, as no function pointer is.
    is_computed: bool,
    seeks_floor: bool,
    paths_left: usize,
}

pub(crate) struct Solver<'s, 'c> {
    slicer: Slicer<'s, 'c>,
    targets: Targets<'s, 'c>,
    /// The tables read so far, without their jumps.
    pub tables: Vec<JumpTable>,
    readings: FxHashMap<(TableEncoding, IndexRange), Result<usize, Rejection>>,
    frames: Frames,
    found: Findings,
}

impl<'s, 'c> Solver<'s, 'c> {
    pub fn new(
        inputs: AnalysisInputs<'c>,
        cfg: &'s Cfg<'c>,
        resolved: &'s ResolvedTargets,
    ) -> Self {
        let (tables, readings, frames, found) = Default::default();
        Self {
            slicer: Slicer::new(inputs.program, cfg, resolved),
            targets: Targets { inputs, cfg },
            tables,
            readings,
            frames,
            found,
        }
    }

    /// Resolves the indirect jump that ends `block`.
    pub fn solve(&mut self, block: BlockId) -> Resolution {
        let (mut rejected, mut fallback) = (Vec::new(), None);
        for _ in 0..=RETRIES {
            self.found = Findings {
                rejected,
                paths_left: SPARE_PATHS,
                ..Findings::default()
            };
            self.explore(&mut vec![block], None);
            let (tables, failure) = self.read_tables();
            let mut fixed = std::mem::take(&mut self.found.fixed);
            fixed.retain(|&target| self.targets.classify(target).is_label());
            if !tables.is_empty() || !fixed.is_empty() {
                return Resolution::Resolved { tables, fixed };
            }
            match failure {
                Some(Rejection::Functions) => return self.tail_call(block),
                Some(Rejection::Foreign(table)) => fallback = fallback.or(Some(table)),
                _ => {}
            }
            if self.found.uses.is_empty() || self.found.trusted.is_empty() {
                break;
            }
            rejected = [&self.found.rejected[..], &self.found.trusted].concat();
            self.slicer.forget_constants();
        }
        match fallback {
            Some(table) if table.targets.is_empty() => Resolution::Borrowed(table.address),
            Some(table) => {
                self.tables.push(table);
                Resolution::Resolved {
                    tables: vec![self.tables.len() - 1],
                    fixed: Vec::new(),
                }
            }
            None if self.found.is_computed => Resolution::Unresolved,
            None => self.tail_call(block),
        }
    }

    /// A tail call leaves no frame behind.
    fn tail_call(&mut self, block: BlockId) -> Resolution {
        let (program, cfg) = (self.slicer.program, self.slicer.cfg);
        let follows_epilogue = self.slicer.pops_frame(block);
        if !follows_epilogue
            && (self.frames).is_in_frame(program, cfg[block].function, cfg.last_instruction(block))
        {
            return Resolution::Unresolved;
        }
        Resolution::TailCall { follows_epilogue }
    }

    /// Looks for the target's shape along `path`. It is in `place` after the path's last block,
    /// or else the operand of that block's jump.
    fn explore(&mut self, path: &mut Vec<BlockId>, place: Option<Place>) {
        let start = path[path.len() - 1];
        let (shape, length) = self.evaluate(path, place);
        let is_first = path.len() == 1 && place.is_none();
        let mut can_grow =
            path.len() < SHAPE_BLOCKS && length < LONG_PATH && self.found.paths_left > 0;
        match shape {
            Shape::Constant(target) => return self.found.fixed.push(target),
            Shape::Pointer => return,
            Shape::Computed => return self.found.is_computed = true,
            Shape::Copied(_) if is_first && self.slicer.pops_frame(start) => return,
            // Hoisted out of a loop, or computed separately on each way in.
            Shape::Copied(earlier) if is_first => {
                for definition in self.slicer.definitions(start, earlier) {
                    self.found.paths_left += GUARD_BLOCKS;
                    match definition {
                        Definition::Constant(target) => self.found.fixed.push(target),
                        Definition::In(block, place) => self.explore(&mut vec![block], Some(place)),
                    }
                }
                return;
            }
            Shape::Copied(_) | Shape::LoadFromLiveIn => {}
            Shape::Displaced(sum) if self.is_function(start, &sum) => return,
            Shape::Displaced(_) | Shape::Incomplete => self.found.is_computed = true,
            Shape::Dispatch(dispatch) => {
                let is_relative =
                    dispatch.origin.constant != 0 || !dispatch.origin.places.is_empty();
                self.found.is_computed |= is_relative && dispatch.index.is_some();
                let is_known = dispatch.origin.is_constant() && dispatch.table.is_constant();
                if !is_known && !is_relative && is_first && self.slicer.pops_frame(start) {
                    return;
                }
                // Switches whose ends were merged bring each its own table to one jump.
                can_grow &= !is_known && path.len() == 1;
                if !can_grow {
                    return self.finish(path, place, &dispatch);
                }
            }
        }
        if can_grow {
            let predecessors = self.slicer.predecessors(start);
            self.found.paths_left += if is_first {
                GUARD_BLOCKS * predecessors.len()
            } else {
                0
            };
            for from in predecessors {
                path.push(from);
                self.explore(path, place);
                path.pop();
            }
        }
    }

    fn evaluate(&mut self, path: &[BlockId], place: Option<Place>) -> (Shape, usize) {
        self.found.paths_left = self.found.paths_left.saturating_sub(1);
        let length = self.slicer.run(path);
        let trace = &mut self.slicer.trace;
        let target = place.map(|place| trace.read(place)).or(trace.jump);
        (
            target.map_or(Shape::Pointer, |target| trace.shape(target)),
            length,
        )
    }

    /// Records the table that `path` reads, and how far.
    fn finish(&mut self, path: &mut Vec<BlockId>, place: Option<Place>, dispatch: &Dispatch) {
        let start = path[path.len() - 1];
        let Some((address, origin)) = self
            .resolve(start, &dispatch.table)
            .zip(self.resolve(start, &dispatch.origin))
        else {
            return;
        };
        let encoding = TableEncoding {
            address,
            origin,
            format: dispatch.format,
        };
        if dispatch.index.is_none() {
            return self
                .found
                .fixed
                .extend(encoding.target(self.slicer.program, 0));
        }
        // Guards are searched for further back only if the entries hint at a lower bound.
        let entry = |index| self.targets.entry(encoding, index);
        self.found.seeks_floor = !entry(0).is_own() || entry(-1).is_label();
        let range = self.index_range(path, place);
        match self
            .found
            .uses
            .iter_mut()
            .find(|(known, _)| *known == encoding)
        {
            Some((_, known)) => *known = known.either(range),
            None => self.found.uses.push((encoding, range)),
        }
    }

    fn resolve(&mut self, start: BlockId, sum: &Sum) -> Option<u64> {
        let mut total = sum.constant;
        for &place in &sum.places {
            let value = self.slicer.constant(start, place, &self.found.rejected)?;
            self.found.trusted.push(value);
            total = total.wrapping_add(value);
        }
        for slot in &sum.loads {
            let slot = self.resolve(start, slot)?;
            total = total.wrapping_add(self.slicer.literal(slot)?);
        }
        Some(total)
    }

    fn is_function(&mut self, start: BlockId, sum: &Sum) -> bool {
        let functions = &self.slicer.program.functions;
        (self.resolve(start, sum)).is_some_and(|target| functions.starting_at(target).is_some())
    }

    /// Bounds the index on every way into `path`, giving up early where one has no guard.
    fn index_range(&mut self, path: &mut Vec<BlockId>, place: Option<Place>) -> IndexRange {
        let (
            Shape::Dispatch(Dispatch {
                index: Some(index), ..
            }),
            length,
        ) = self.evaluate(path, place)
        else {
            return IndexRange::default();
        };
        let own = self.slicer.trace.range_of(index);
        let is_guarded = |range: IndexRange| {
            range
                .bound
                .is_some_and(|bound| bound.proof >= Proof::EarlierGuard)
        };
        if is_guarded(own)
            && !(self.found.seeks_floor && own.floor.first == 0 && path.len() < SHAPE_BLOCKS)
            || path.len() == GUARD_BLOCKS
            || length > LONG_PATH
            || !self
                .slicer
                .trace
                .may_be_guarded_earlier(index.value, path.len())
        {
            return own;
        }
        let mut joined: Option<IndexRange> = None;
        for from in self.slicer.predecessors(path[path.len() - 1]) {
            path.push(from);
            let range = if self.found.paths_left > 0 {
                self.index_range(path, place)
            } else {
                own
            };
            path.pop();
            // A mask that is already in sight holds on every path.
            let range = if range.bound.is_none() {
                IndexRange {
                    bound: own.bound,
                    ..range
                }
            } else {
                range
            };
            joined = Some(joined.map_or(range, |joined| joined.either(range)));
            let proof = range.bound.map(|bound| bound.proof);
            let is_unbounded = proof.is_none_or(|proof| proof == Proof::Width) && path.len() > 1;
            let is_only_masked = proof == Some(Proof::Mask) && range.bound == own.bound;
            if (is_unbounded || is_only_masked) && !is_guarded(own) {
                return joined.unwrap_or(own).either(own);
            }
        }
        match joined {
            // The longer paths were only tried for a floor.
            Some(joined) if is_guarded(own) => IndexRange {
                floor: joined.floor,
                ..own
            },
            joined => joined.unwrap_or(own),
        }
    }

    /// The tables that the jump uses, and why any other was none.
    fn read_tables(&mut self) -> (Vec<usize>, Option<Rejection>) {
        let (mut tables, mut failure) = (Vec::new(), None);
        for &(encoding, range) in &self.found.uses {
            let reading = self.readings.entry((encoding, range)).or_insert_with(|| {
                self.tables.push(self.targets.read(encoding, range)?);
                Ok(self.tables.len() - 1)
            });
            match reading {
                Ok(table) => tables.push(*table),
                Err(reading) => failure = Some(reading.clone()),
            }
        }
        (tables, failure)
    }
}
