//! Works out which calls threw. A profile has no record of that: counts just go missing after a
//! call, and turn up again at a landing pad.

use super::model::{Body, End};
use crate::support::graph::order::flood;
use crate::support::sorted::run_of;

impl Body {
    /// Whether each block can run without an exception.
    pub fn ordinary_blocks(&self) -> Vec<bool> {
        let has_pads = self.calls.iter().any(|call| call.pad.is_some());
        let mut is_ordinary = vec![!has_pads; self.blocks.len()];
        let successors = |block| {
            run_of(&self.edges, |edge| edge.from, block)
                .iter()
                .map(|edge| edge.to)
        };
        flood(&mut is_ordinary, 0, successors);
        is_ordinary
    }

    /// Makes each entry's count cover what left it, counts the blocks, and gives each call its share
    /// of the exceptions.
    pub fn settle(&mut self) {
        let (mut inflow, mut outflow) =
            (vec![0u64; self.blocks.len()], vec![0u64; self.blocks.len()]);
        let mut goes_on = vec![false; self.blocks.len()];
        for edge in &self.edges {
            inflow[edge.to as usize] = inflow[edge.to as usize].saturating_add(edge.count);
            outflow[edge.from as usize] = outflow[edge.from as usize].saturating_add(edge.count);
            goes_on[edge.from as usize] = true;
        }
        let mut known = outflow.clone();
        for call in &self.calls {
            known[call.block as usize] = known[call.block as usize].max(call.count);
        }
        // Instrumentation records neither landings nor calls from code that it could not rewrite.
        let mut landings = vec![0; self.blocks.len()];
        for (at, block) in self.blocks.iter_mut().enumerate() {
            if let Some(entered) = &mut block.entered {
                *entered = known[at].saturating_sub(inflow[at]).max(*entered);
                landings[at] = *entered;
            }
            block.count = inflow[at].saturating_add(landings[at]).max(outflow[at]);
        }
        for calls in self.calls.chunk_by_mut(|a, b| a.block == b.block) {
            let at = calls[0].block as usize;
            let block = &self.blocks[at];
            let count = block.count.max(known[at]);
            let returns = block.end == End::Return;
            let mut missing = if returns { 0 } else { count - outflow[at] };
            // From the last, which is the one that throws if the block does not go on.
            for call in calls.iter_mut().rev() {
                if let Some(pad) = call.pad {
                    // A block that returns has no edge to tell how often it did.
                    call.unwound =
                        landings[pad as usize].min(if returns { count } else { missing });
                    landings[pad as usize] -= call.unwound;
                    missing = missing.saturating_sub(call.unwound);
                }
            }
            let last = calls
                .last_mut()
                .filter(|call| !goes_on[at] && call.pad.is_none());
            last.into_iter().for_each(|call| call.unwound = missing);
        }
    }
}
