//! Two pointers to one function must still compare equal.

use super::files::Files;
use super::finding::{Code, Finding};
use super::roots::{Claim, Usage};
use crate::arch::{Op, Source};
use crate::code::stored::is_program_data;

/// How far after an address is taken a comparison with it is looked for.
const COMPARISON_REACH: u64 = 48;

/// A finding for each function of which the optimised file takes more than one address.
pub(super) fn split_addresses<'c>(
    files: &Files<'_>,
    claims: impl Iterator<Item = &'c Claim>,
) -> Vec<Finding> {
    let mut pointers: Vec<&Claim> = claims
        .filter(|claim| claim.usage == Usage::Pointer)
        .collect();
    pointers.sort_unstable_by_key(|claim| (claim.target, claim.from));
    let judge = |takers: &[&Claim]| {
        let (first, last) = (takers[0], takers[takers.len() - 1]);
        let split = (first.target != last.target).then_some(first.target.original)?;
        let id = files.program.functions.starting_at(split)?;
        let (code, cause) = match is_unobserved(files, takers) {
            true => (Code::SplitAddress, "old code still takes its old address"),
            false => (
                Code::UnprovedAddress,
                "pointers to it no longer compare equal",
            ),
        };
        let [a, b] = [first, last].map(|it| {
            let (address, site) = (it.target.optimised, it.from.optimised);
            format!("{address:#x} (taken at {site:#x})")
        });
        let texts = ["one address", &format!("{a} and {b}")];
        Some(Finding {
            function: Some(id),
            ..Finding::new(code, first.target, cause, texts)
        })
    };
    pointers
        .chunk_by(|a, b| a.target.original == b.target.original)
        .filter_map(judge)
        .collect()
}

/// Whether only code that stayed takes the old address, and nothing is seen to compare either one.
fn is_unobserved(files: &Files<'_>, takers: &[&Claim]) -> bool {
    let image = files.original.image;
    let (old, new): (Vec<&Claim>, Vec<&Claim>) = takers.iter().partition(|it| it.target.is_same());
    // Whoever loads from the GOT, or imports the function, is out of sight.
    let is_shared = |from: u64| {
        image.got.contains(&from) || !image.section_at(from).is_some_and(is_program_data)
    };
    new.iter().all(|it| it.target == new[0].target)
        && old
            .iter()
            .all(|it| it.from.is_same() && image.is_code(it.from.original))
        && !takers
            .iter()
            .any(|it| is_shared(it.from.original) || is_compared(files, it))
}

fn is_compared(files: &Files<'_>, taker: &Claim) -> bool {
    let (image, from) = (files.original.image, taker.from.original);
    if !image.is_code(from) {
        return false;
    }
    let (code, mut operations) = (image.bytes(from, COMPARISON_REACH), Vec::new());
    files.program.decoder().lower(code, from, &mut operations);
    let mut holders = vec![Source::Const(taker.target.original)];
    for it in operations {
        match it.op {
            Op::Compare { left, right, .. }
                if holders.contains(&left) || holders.contains(&right) =>
            {
                return true;
            }
            Op::Call(_) | Op::Jump(_) | Op::Return => break,
            Op::Move { to, from } if holders.contains(&from) => holders.push(Source::Reg(to)),
            op if it.address == from => holders.extend(op.result().map(Source::Reg)),
            op => holders.retain(|&holder| Some(holder) != op.result().map(Source::Reg)),
        }
    }
    false
}
