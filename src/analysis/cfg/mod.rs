//! One control-flow graph per family, spanning all of its fragments.
//!
//! A graph is built from the scan's records without decoding, so it is cheaper to build again
//! on demand than to keep.

mod build;
mod leaders;
mod predecessors;
mod resolved;
mod table;

pub(crate) use resolved::{Reference, ResolvedTargets};
pub(crate) use table::widened;
pub use table::{JumpTable, TableBound};

use crate::analysis::noreturn::Calls;
use crate::arch::Record;
use crate::support::bits;

use crate::analysis::fragments::Relations;
use crate::analysis::functions::FunctionId;
use crate::analysis::scan::{Program, Scan};
use crate::support::sorted::run_of;
use leaders::Leaders;

/// The results of the stages that come before the graphs.
#[derive(Clone, Copy)]
pub(crate) struct AnalysisInputs<'f> {
    pub program: &'f Program<'f>,
    pub calls: &'f Calls,
    pub relations: &'f Relations,
}

/// Names one block of a [`Cfg`]. Ids are ordered as addresses are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BlockId(pub(crate) u32);

/// Stands for a missing edge where an `Option` would cost a branch.
const NO_BLOCK: BlockId = BlockId(u32::MAX);

impl BlockId {
    /// The position in [`Cfg::blocks`].
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// How a block ends. Calls that return do not end one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Exit {
    /// The next instruction starts another block.
    FallThrough,
    /// A conditional branch. If it leaves the family, it has no taken edge.
    Branch,
    /// A direct jump, or one through the GOT. If it leaves the family, it has no edge.
    Jump,
    /// A jump through a table, an indirect tail call, or a jump that stays unresolved.
    Indirect,
    /// A return.
    Return,
    /// A call that never returns.
    NoReturnCall,
    /// An instruction that stops the program.
    Trap,
    /// A byte that starts no known instruction.
    Undecodable,
    /// The whole block is data.
    Data,
}

/// A run of instructions that is entered only at its start.
#[derive(Debug, Clone)]
pub struct Block {
    /// The address of its first instruction.
    pub address: u64,
    /// Its size in bytes.
    pub size: u32,
    /// The fragment that holds it.
    pub function: FunctionId,
    /// How it ends.
    pub exit: Exit,
    /// Whether an entry, a landing pad or a live branch from elsewhere leads to it.
    pub is_reachable: bool,
    falls_through: bool,
    /// Whether it is in `Cfg::edges` or `Cfg::dispatches`.
    has_more_edges: bool,
    member: u32,
    taken: BlockId,
}

impl Block {
    /// The address after its last byte.
    pub fn end(&self) -> u64 {
        self.address + u64::from(self.size)
    }
}

/// How control gets from one block to another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum EdgeKind {
    /// To the next instruction.
    FallThrough,
    /// By a direct branch or jump.
    Taken,
    /// By an indirect jump.
    Table,
    /// By an exception from one of the block's calls.
    Pad,
    /// By a call to a label inside the family, as hand-written code makes.
    LocalCall,
}

/// An edge out of a block.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Edge {
    /// The block that it leads to.
    pub to: BlockId,
    /// How.
    pub kind: EdgeKind,
}

pub(crate) struct Member<'c> {
    pub id: FunctionId,
    pub address: u64,
    pub size: u32,
    pub scan: Scan<'c>,
    /// Where its bytes are in `Leaders::bits`.
    first_word: usize,
}

impl Member<'_> {
    #[inline]
    pub fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.address) < self.size.into()
    }

    pub fn end(&self) -> u64 {
        self.address + u64::from(self.size)
    }

    /// The start of the instruction that covers `address`.
    pub fn instruction_at(&self, address: u64) -> u64 {
        self.address
            + bits::previous(&self.scan.boundaries, (address - self.address) as usize).unwrap_or(0)
                as u64
    }

    #[inline]
    fn bit(&self, address: u64) -> usize {
        64 * self.first_word + (address - self.address) as usize
    }
}

#[inline]
fn member_before<'m, 'c>(members: &'m [Member<'c>], address: u64) -> Option<&'m Member<'c>> {
    members[..members.partition_point(|member| member.address <= address)].last()
}

#[inline]
fn member_containing<'m, 'c>(members: &'m [Member<'c>], address: u64) -> Option<&'m Member<'c>> {
    member_before(members, address).filter(|member| member.contains(address))
}

/// The control-flow graph of a family. Its blocks cover every byte of every member.
#[derive(Default)]
pub struct Cfg<'c> {
    /// `None` until the graph is first built.
    program: Option<&'c Program<'c>>,
    members: Vec<Member<'c>>,
    blocks: Vec<Block>,
    /// The edges that are neither a direct branch's nor a table's, in the order of their sources.
    edges: Vec<(BlockId, Edge)>,
    /// The jumps through one table share its targets, whose edges could otherwise be quadratic.
    table_targets: Vec<Vec<BlockId>>,
    /// Each block that jumps through a table, with the table's position in `table_targets`.
    dispatches: Vec<(BlockId, usize)>,
    leaders: Leaders,
    /// The number of blocks before each word of `Leaders::bits`.
    ranks: Vec<u32>,
    reached: Vec<bool>,
    stack: Vec<usize>,
}

impl<'c> Cfg<'c> {
    /// The blocks, in address order.
    pub fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    /// The ids of the blocks, in address order.
    pub fn block_ids(&self) -> impl ExactSizeIterator<Item = BlockId> + use<> {
        (0..self.blocks.len() as u32).map(BlockId)
    }

    /// The edges out of a block: the taken one before the fall-through, a table's last.
    pub fn successors(&self, id: BlockId) -> impl Iterator<Item = Edge> {
        let shared = self
            .tables_of(id)
            .flat_map(|table| &self.table_targets[table]);
        self.own_edges(id).chain(shared.map(|&to| Edge {
            to,
            kind: EdgeKind::Table,
        }))
    }

    /// The block that covers `address`.
    pub fn block_containing(&self, address: u64) -> Option<BlockId> {
        Some(self.block_of_bit(self.member_containing(address)?.bit(address)))
    }

    /// The block that starts at `address`.
    pub fn block_at(&self, address: u64) -> Option<BlockId> {
        self.block_containing(address)
            .filter(|&id| self[id].address == address)
    }

    /// The address of the last instruction of a block.
    pub fn last_instruction(&self, id: BlockId) -> u64 {
        self.members[self[id].member as usize].instruction_at(self[id].end() - 1)
    }

    /// Whether a block only aligns the next one: it is unreachable, and all no-ops or filler.
    pub fn is_padding(&self, id: BlockId) -> bool {
        let block = &self[id];
        !block.is_reachable
            && (self.program).is_some_and(|it| it.is_padding(block.address, block.size.into()))
    }

    /// The block in which an exception resumes that passes through the call at `call`.
    pub fn pad_of(&self, call: u64) -> Option<BlockId> {
        let bit = self.member_containing(call)?.bit(call);
        let pad = run_of(&self.leaders.pads, |pad| pad.0, bit).first()?;
        Some(self.block_of_bit(pad.1))
    }

    /// The block's calls, branches and references to code, each with its address.
    pub(crate) fn records(&self, id: BlockId) -> impl DoubleEndedIterator<Item = (u64, &Record)> {
        let (block, member) = (&self[id], &self.members[self[id].member as usize]);
        let before = |address: u64| {
            member
                .scan
                .records
                .partition_point(|record| u64::from(record.offset) < address - member.address)
        };
        let records = &member.scan.records[before(block.address)..before(block.end())];
        records
            .iter()
            .map(|record| (member.address + u64::from(record.offset), record))
    }

    /// References to other families, except plain ones to the start of an ordinary function.
    pub(crate) fn outward(&self) -> &[Reference] {
        &self.leaders.outward
    }

    /// Transfers into the family that miss the scan's instruction boundaries.
    pub(crate) fn misaligned_targets(&self) -> &[Reference] {
        &self.leaders.misaligned_targets
    }

    pub(crate) fn members(&self) -> &[Member<'c>] {
        &self.members
    }

    #[inline]
    pub(crate) fn member_containing(&self, address: u64) -> Option<&Member<'c>> {
        member_containing(&self.members, address)
    }

    /// The member that ends at `address`, unless another starts there.
    pub(crate) fn member_ending_at(&self, address: u64) -> Option<&Member<'c>> {
        member_before(&self.members, address).filter(|member| member.end() == address)
    }

    pub(crate) fn is_reachable(&self, address: u64) -> bool {
        self.block_containing(address)
            .is_some_and(|id| self[id].is_reachable)
    }

    #[inline]
    fn block_of_bit(&self, bit: usize) -> BlockId {
        BlockId(
            self.ranks[bit / 64] + (self.leaders.bits[bit / 64] << (63 - bit % 64)).count_ones()
                - 1,
        )
    }

    /// All but those of tables.
    #[inline]
    pub(crate) fn own_edges(&self, id: BlockId) -> impl Iterator<Item = Edge> {
        let block = &self[id];
        let taken = (block.taken != NO_BLOCK).then_some(Edge {
            to: block.taken,
            kind: EdgeKind::Taken,
        });
        let next = block.falls_through.then_some(Edge {
            to: BlockId(id.0 + 1),
            kind: EdgeKind::FallThrough,
        });
        taken.into_iter().chain(next).chain(self.more_edges(id))
    }

    fn more_edges(&self, id: BlockId) -> impl Iterator<Item = Edge> {
        let edges = if self[id].has_more_edges {
            run_of(&self.edges, |edge| edge.0, id)
        } else {
            &[]
        };
        edges.iter().map(|edge| edge.1)
    }

    /// The blocks that a table leads to, by its position among the family's tables.
    pub(crate) fn table_targets(&self, table: usize) -> &[BlockId] {
        &self.table_targets[table]
    }

    /// The tables that a block jumps through, by their positions among the family's.
    pub(crate) fn tables_of(&self, id: BlockId) -> impl Iterator<Item = usize> {
        let tables = if self[id].exit == Exit::Indirect {
            run_of(&self.dispatches, |entry| entry.0, id)
        } else {
            &[]
        };
        tables.iter().map(|entry| entry.1)
    }
}

impl std::ops::Index<BlockId> for Cfg<'_> {
    type Output = Block;

    fn index(&self, id: BlockId) -> &Block {
        &self.blocks[id.index()]
    }
}
