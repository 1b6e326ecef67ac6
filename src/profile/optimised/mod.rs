//! Carries counts from llvm-bolt's output back to its input.
//!
//! A recording is first laid on the graphs of the binary that ran, like any other. Pairs of
//! addresses then say which of the input's blocks each of those blocks is made of.

mod anchors;
mod carry;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::ProfileError;
use super::counts::{Families, absorb};
use crate::analysis::cfg::Cfg;
use crate::analysis::context::BinaryContext;
use crate::binary::bolt::is_rewritten_build_id;

/// Refuses a binary that llvm-bolt wrote, where its input is needed.
pub(crate) fn refuse_optimised(context: &BinaryContext<'_>) -> Result<(), ProfileError> {
    if context.image().is_bolt_output() {
        let path = context.binary().path().display();
        return Err(ProfileError::AlreadyOptimised(path.to_string()));
    }
    Ok(())
}

pub(super) fn check(
    original: &BinaryContext<'_>,
    optimised: &BinaryContext<'_>,
) -> Result<(), ProfileError> {
    let [input, output] = [original, optimised].map(|it| it.image());
    let [input_path, output_path] = [original, optimised].map(|it| it.binary().path().display());
    let ids = input.build_id.zip(output.build_id);
    let ids_differ = ids.is_some_and(|(a, b)| a != b && !is_rewritten_build_id(a, b));
    let cause = match (input.is_bolt_output(), output.is_bolt_output()) {
        (true, false) => {
            format!("{input_path} is llvm-bolt's output and {output_path} is not: swap the two")
        }
        (true, true) => return refuse_optimised(original),
        (false, false) => {
            format!("{output_path} is not llvm-bolt's output, so --optimised has no use")
        }
        _ if ids_differ || input.architecture != output.architecture => {
            format!("llvm-bolt made {output_path} from another build than {input_path}")
        }
        _ => return Ok(()),
    };
    Err(ProfileError::Unrelated(cause))
}

/// The input's counts, and the share of the output's that found no place there.
pub(super) fn carry_back(
    original: &BinaryContext<'_>,
    optimised: &BinaryContext<'_>,
    ran: &Families,
) -> Result<(Families, f64), ProfileError> {
    let pairs = anchors::pair(original, optimised, ran)?;
    // Calls through pointers have only their target's new address to go by.
    let mut entries = FxHashMap::default();
    for pair in &pairs {
        let is_start =
            |&&(new, _): &&(u64, u64)| optimised.program().functions.starting_at(new).is_some();
        for &(new, old) in pair.anchors.iter().filter(is_start) {
            entries.entry(new).or_insert(old);
        }
    }
    let carried: Vec<_> = (pairs.par_iter())
        .map_init(<[Cfg<'_>; 2]>::default, |[old, new], pair| {
            original.rebuild_cfg(old, pair.original);
            optimised.rebuild_cfg(new, pair.optimised);
            let ran = &ran[&pair.optimised];
            carry::carry(original, old, new, &pair.anchors, &entries, ran)
        })
        .collect();
    let (mut families, mut kept) = (Families::default(), 0.0);
    for (pair, (mut counts, share)) in pairs.iter().zip(carried) {
        counts.scale(1.0 / pair.twins as f64);
        kept += share * ran[&pair.optimised].total() / pair.twins as f64;
        if counts.total() > 0.0 {
            absorb(&mut families, pair.original, counts);
        }
    }
    let total: u128 = ran.values().map(|counts| counts.total() as u128).sum();
    Ok((families, (1.0 - kept / total.max(1) as f64).max(0.0)))
}
