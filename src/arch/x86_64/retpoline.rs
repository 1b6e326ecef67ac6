//! Retpolines and return thunks: a call to code that replaces or drops its return address.
//!
//! They are known by their bytes, since a stripped file and the inline forms have no names.

use super::lower::integer_register;
use crate::arch::{Op, Source};
use crate::binary::elf::Image;

const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];

pub(super) fn stands_for(image: &Image<'_>, direct: Op) -> Option<Op> {
    match direct {
        Op::Jump(Source::Const(target)) => thunk(image, target),
        Op::Call(Source::Const(target)) => match thunk(image, target) {
            Some(Op::Jump(register)) => Some(Op::Call(register)),
            _ => hijack(image, target),
        },
        _ => None,
    }
}

/// What the code at `address` does, if it starts with a call that is hijacked.
fn thunk(image: &Image<'_>, address: u64) -> Option<Op> {
    let code = image.bytes_from(address);
    let rest = code.strip_prefix(&ENDBR64).unwrap_or(code);
    let distance = i32::from_le_bytes(*rest.strip_prefix(&[0xe8])?.first_chunk()?);
    let after_call = address + (code.len() - rest.len()) as u64 + 5;
    hijack(image, after_call.wrapping_add_signed(distance.into()))
}

/// What a call to `address` amounts to, if the code there does not go back to it.
fn hijack(image: &Image<'_>, address: u64) -> Option<Op> {
    match image.bytes_from(address) {
        // mov %reg, (%rsp); ret
        code @ [0x48 | 0x4c, 0x89, modrm, 0x24, 0xc3, ..] if modrm & 0xc7 == 0x04 => {
            let register = super::iced(code, address).decode().op1_register();
            Some(Op::Jump(Source::Reg(integer_register(register)?)))
        }
        // lea 8(%rsp), %rsp; ret
        [0x48, 0x8d, 0x64, 0x24, 0x08, 0xc3, ..] => Some(Op::Return),
        _ => None,
    }
}
