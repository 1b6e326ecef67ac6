//! What matching knows of a build. It is the same whether it came from a binary or a stored file,
//! and it is the stored file's schema: a change here is a change of format.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::support::ids::id;
use crate::symbols::stable::source_name;

id! {
    /// A position in a build's list of functions.
    #[derive(Serialize, Deserialize)]
    FunctionIndex
}

/// A source line: its number in the low 18 bits, and a hash of its file's name above them; 0 for none.
pub type Line = u32;

/// How many values a [`Function::sketch`] holds.
pub const SKETCH_SIZE: usize = 32;

/// A family, as far as pairing needs it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Function {
    /// The symbol's name; empty if there is none.
    pub name: String,
    pub stable_name: String,
    /// From here on, all is empty unless the function [is summarised](Self::is_summarised).
    #[serde(default, skip_serializing_if = "is_default")]
    pub hash: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub instructions: u32,
    /// The least feature in each of 32 buckets, or 0: similar code agrees in many of them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sketch: [u16; SKETCH_SIZE],
    /// The functions that it calls or takes the address of, in order of first use.
    #[serde(default, skip_serializing_if = "is_default")]
    pub references: Vec<FunctionIndex>,
    /// Hashes of its string constants, sorted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub strings: Vec<u32>,
    /// In a profiled build, present if the function ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub body: Option<Body>,
}

/// A family's control-flow graph. The first block is the entry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Body {
    pub blocks: Vec<Block>,
    /// Sorted by source. Of a branch's two edges, the one for "equal" or "less" comes first.
    pub edges: Vec<Edge>,
    /// Sorted by block, then in the order in which they are made.
    pub calls: Vec<Call>,
    /// The jumps that were taken by way of a dispatch block, from their own block to their target.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dispatched: Vec<Edge>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tables: Vec<Table>,
    /// That of the first instruction.
    #[serde(default, skip_serializing_if = "is_default")]
    pub first_line: Line,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Block {
    pub strict: u64,
    pub opcode: u64,
    pub call: u64,
    pub loose: u64,
    /// Sorted hashes of the instructions without their registers, less those that only move values
    /// between registers and the stack.
    pub features: SmallVec<[u32; 8]>,
    pub end: End,
    /// A hash of the final branch's comparison, or 0.
    pub test: u32,
    /// How often control came in from outside the graph; `None` where it cannot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entered: Option<u64>,
    /// How often it ran, as [`Body::settle`] works out.
    #[serde(skip)]
    pub count: u64,
    /// That of its last instruction.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_line: Line,
}

/// A jump table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Table {
    /// The first block that jumps through it, or its dispatch block.
    pub block: u32,
    /// The block that each entry leads to.
    pub cases: Vec<u32>,
}

/// How a block ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum End {
    /// Control goes on to the only successor, or nowhere.
    #[default]
    Plain,
    /// A return or a tail call.
    Return,
    /// A branch whose two edges keep their order from build to build.
    Oriented,
    /// A branch that orders two variables, which a compiler may name either way round.
    Branch,
    /// A jump through a table.
    Switch,
    /// No code: it stands between the jumps that share a table and their targets.
    Dispatch,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Edge {
    pub from: u32,
    pub to: u32,
    pub count: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub block: u32,
    /// `None` for a call through a pointer.
    pub callee: Option<FunctionIndex>,
    /// A hash of the callee's name, which an import has too; 0 if there is none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: u32,
    pub tail: bool,
    pub count: u64,
    /// Where a call through a pointer went, and how often.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<(FunctionIndex, u64)>,
    /// The block at which an exception from it lands.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pad: Option<u32>,
    /// How often it ended in an exception, as [`Body::settle`] works out.
    #[serde(skip)]
    pub unwound: u64,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Body {
    pub fn has_lines(&self) -> bool {
        self.first_line != 0
    }

    /// How often each block ran.
    pub fn block_counts(&self) -> impl Iterator<Item = f64> {
        self.blocks.iter().map(|block| block.count as f64)
    }

    /// How often the function was called.
    pub fn entries(&self) -> f64 {
        self.blocks[0].entered.unwrap_or(0) as f64
    }

    /// Whether the profile saw the function entered but not what it did, as happens to those that
    /// BOLT cannot instrument.
    pub fn is_opaque(&self) -> bool {
        self.edges.first().is_some_and(|edge| edge.from == 0)
            && self.edges.iter().all(|edge| edge.count == 0)
            && self.calls.iter().all(|call| call.count == 0)
    }
}

impl Function {
    pub fn source_name(&self) -> &str {
        source_name(&self.stable_name)
    }

    /// Whether its code was looked at. That of a function far from any that ran is not.
    pub fn is_summarised(&self) -> bool {
        self.hash != 0
    }

    /// An estimate of the share of features that two functions have in common.
    pub fn resemblance(&self, other: &Self) -> f32 {
        let (mut used, mut equal) = (0u16, 0u16);
        for (&a, &b) in self.sketch.iter().zip(&other.sketch) {
            used += u16::from(a | b != 0);
            equal += u16::from((a == b) & (a != 0));
        }
        (f32::from(equal) + 0.5) / (f32::from(used) + 1.0)
    }
}
