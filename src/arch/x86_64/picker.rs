//! Decodes single instructions here and there in some code.

use iced_x86::{Decoder, DecoderError, Instruction};

/// Making a decoder costs more than using it, so one is made on first use and then kept.
#[derive(Default)]
pub(in crate::arch) struct Picker<'c> {
    pub code: &'c [u8],
    decoder: Option<Decoder<'c>>,
}

impl<'c> Picker<'c> {
    #[inline]
    pub fn new(code: &'c [u8]) -> Self {
        Self {
            code,
            decoder: None,
        }
    }

    /// The instruction that starts `at` bytes into the code, and lies at `address`.
    #[inline]
    pub(super) fn decode(&mut self, at: usize, address: u64) -> (Instruction, &Decoder<'c>) {
        let decoder = (self.decoder).get_or_insert_with(|| super::iced(self.code, 0));
        decoder.set_ip(address);
        decoder.set_position(at).expect("it starts in the code");
        (decoder.decode(), decoder)
    }

    /// The same, or why there is none.
    #[inline(always)]
    pub(super) fn valid(&mut self, at: usize, address: u64) -> Result<Instruction, DecoderError> {
        let (it, decoder) = self.decode(at, address);
        match decoder.last_error() {
            DecoderError::None => Ok(it),
            error => Err(error),
        }
    }
}
