//! Lowering and tracing together, against what the instructions compute.

use super::*;
use crate::arch;
use crate::binary::elf::Architecture::{self, AArch64, X86_64};

/// What `value` is when registers 1 and 2 start as `inputs`.
fn evaluate(trace: &Trace, value: Value, inputs: [u64; 2]) -> u64 {
    let inner = |value| evaluate(trace, value, inputs);
    match trace.node(value) {
        Node::Const(constant) => constant,
        Node::Input(register) => inputs[register.index() - 1],
        Node::Add(left, right) => inner(left).wrapping_add(inner(right)),
        Node::Scale(value, by) => inner(value).wrapping_mul(by),
        Node::ShiftRight(value, by) => inner(value) >> by,
        Node::Mask(value, mask) => inner(value) & mask,
        Node::Extend {
            value,
            bits,
            signed: true,
        } => ((inner(value) << (64 - bits)) as i64 >> (64 - bits)) as u64,
        Node::Extend { value, bits, .. } => inner(value) << (64 - bits) >> (64 - bits),
        other => panic!("{other:?}"),
    }
}

/// `code` must leave `expected` of registers 1 and 2 in register 1, within any bound that is claimed.
#[track_caller]
fn check(architecture: Architecture, code: &[u8], expected: fn(u64, u64) -> u64) {
    let (decoder, mut ops) = (arch::decoder(architecture), Vec::new());
    decoder.lower(code, 0, &mut ops);
    let mut trace = Trace::new(decoder.abi());
    trace.restart();
    ops.iter().for_each(|it| trace.step(it.op, None));
    let result = trace.read(Place::Register(Reg(1)));
    let samples = [
        0,
        1,
        0x80,
        0xffff,
        0x8000_0001,
        0x1234_5678_9abc_def0,
        u64::MAX,
    ];
    for (a, b) in samples.into_iter().flat_map(|a| samples.map(|b| (a, b))) {
        assert_eq!(
            evaluate(&trace, result, [a, b]),
            expected(a, b),
            "{a:#x} {b:#x}"
        );
        let bound = trace.bound(result).filter(|bound| bound.last < 1 << 20);
        assert!(
            bound.is_none_or(|bound| expected(a, b) <= bound.last),
            "{a:#x} {b:#x}"
        );
    }
}

#[test]
fn x86_64_arithmetic() {
    let check = |code: &[u8], expected| check(X86_64, code, expected);
    check(&[0x48, 0x29, 0xca], u64::wrapping_sub); // sub %rcx, %rdx
    check(&[0x01, 0xca], |a, b| a.wrapping_add(b) & 0xffff_ffff); // add %ecx, %edx
    check(&[0x48, 0xd1, 0xfa], |a, _| (a as i64 >> 1) as u64); // sar %rdx
    check(&[0xc1, 0xfa, 3], |a, _| u64::from((a as i32 >> 3) as u32)); // sar $3, %edx
    check(&[0xc1, 0xea, 28], |a, _| a >> 28 & 15); // shr $28, %edx
    check(&[0x83, 0xe2, 0x1c], |a, _| a & 0x1c); // and $28, %edx
    check(&[0x0f, 0xb6, 0xd1], |_, b| b & 0xff); // movzbl %cl, %edx
    check(&[0x48, 0x63, 0xd1], |_, b| b as i32 as u64); // movslq %ecx, %rdx
    check(&[0x48, 0x8d, 0x54, 0x8a, 0xff], |a, b| {
        a.wrapping_add(b << 2).wrapping_sub(1)
    }); // lea -1(%rdx,%rcx,4), %rdx
}

#[test]
fn aarch64_arithmetic() {
    let check = |word: u32, expected| check(AArch64, &word.to_le_bytes(), expected);
    check(0xcb22_4021, |a, b| a.wrapping_sub(b & 0xffff_ffff)); // sub x1, x1, w2, uxtw
    check(0x8b22_8821, |a, b| a.wrapping_add((b as i8 as u64) << 2)); // add x1, x1, w2, sxtb #2
    check(0x9341_fc41, |_, b| (b as i64 >> 1) as u64); // asr x1, x2, #1
    check(0x1303_7c41, |_, b| u64::from((b as i32 >> 3) as u32)); // asr w1, w2, #3
    check(0xd342_1041, |_, b| b >> 2 & 7); // ubfx x1, x2, #2, #3
    check(0xf2a2_4681, |a, _| a & !0xffff_0000 | 0x1234_0000); // movk x1, #0x1234, lsl #16
}
