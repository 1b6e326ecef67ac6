//! The code that several names already share.

use crate::analysis::context::BinaryContext;
use crate::support::sorted::distinct;

/// Functions that have several names. A binary does not say whether the linker folded them, the
/// compiler merged them or the source declared an alias, so all three count.
#[derive(Debug, Clone, Copy, Default, serde::Serialize)]
#[non_exhaustive]
pub struct SharedCode {
    /// The names beyond the first of each function.
    pub functions: u64,
    /// What a copy for each of those names would take.
    pub bytes: u64,
}

impl SharedCode {
    pub(super) fn of(context: &BinaryContext<'_>) -> Self {
        let functions = &context.program().functions;
        let mut shared = Self::default();
        for id in functions.ids() {
            let symbols = functions.symbols(id);
            if symbols.len() > 1 {
                let sized = symbols.iter().filter(|symbol| symbol.size > 0);
                let names = distinct(sized.map(|symbol| (source_name(symbol.name), symbol.file)));
                let copies = names.chunk_by(is_one_function).count().saturating_sub(1) as u64;
                shared.functions += copies * u64::from(!context.relations().kind(id).is_fragment());
                shared.bytes += copies * u64::from(functions[id].size);
            }
        }
        shared
    }
}

/// The name without what toolchains vary when they give one function several: a symbol version,
/// `.localalias`, leading underscores, and the variant of a constructor or destructor.
fn source_name(name: &[u8]) -> Vec<u8> {
    let name = name.split(|&byte| byte == b'@').next().unwrap_or(name);
    let name = name.strip_suffix(b".localalias").unwrap_or(name);
    let name = name.strip_prefix(b"__GI_").unwrap_or(name);
    let mut plain = name[name.iter().take_while(|&&byte| byte == b'_').count()..].to_vec();
    if name.starts_with(b"_Z") {
        for at in 1..plain.len() {
            if plain[at] == b'2' && matches!(plain[at - 1], b'C' | b'D' | b'I') {
                plain[at] = b'1';
            }
        }
    }
    plain
}

/// Statics of one name in two files are two functions.
fn is_one_function(a: &(Vec<u8>, Option<u32>), b: &(Vec<u8>, Option<u32>)) -> bool {
    a.0 == b.0 && (a.1 == b.1 || a.1.is_none())
}
