//! Parts of the file that were not read, and on which every other verdict may depend.

use super::{Checker, Code, Explanation, Finding};

/// More than one part in this many of the code is too much to pass over in silence.
const UNREAD_THRESHOLD: u64 = 10;

pub(super) fn find(checker: Checker<'_>) -> Vec<Finding> {
    let finding = |code, address| Finding {
        address,
        code,
        function: None,
        other: None,
        sites: Vec::new(),
    };
    let (coverage, image) = (&checker.program().coverage, &checker.program().image);
    let largest = coverage.unread.iter().max_by_key(|gap| gap.end - gap.start);
    let code = largest.filter(|_| UNREAD_THRESHOLD * coverage.unread_bytes() > coverage.code_bytes);
    let relocations = image.unread_relocations().iter();
    (code
        .map(|gap| finding(Code::UnanalyzedCode, gap.start))
        .into_iter())
    .chain(relocations.map(|damage| finding(Code::UnreadRelocations, damage.address)))
    .collect()
}

pub(super) fn explain(checker: Checker<'_>, finding: &Finding) -> Explanation {
    let (program, address) = (checker.program(), finding.address);
    if finding.code == Code::UnreadRelocations {
        let mut damage = program.image.unread_relocations().iter();
        let cause = damage
            .find(|it| it.address == address)
            .map_or("", |it| &it.cause);
        return Explanation {
            message: format!("relocations at {address:#x} could not be read: {cause}"),
            notes: vec!["the pointers that they fill are unknown, so tables may be missed, and no function counts as fully analysed".to_owned()],
            help: "compare `readelf --relocs`, and link the file again".to_owned(),
        };
    }
    let coverage = &program.coverage;
    let (unread, total) = (coverage.unread_bytes(), coverage.code_bytes);
    Explanation {
        message: format!("{}% of the executable bytes were not analysed", 100 * unread / total),
        notes: vec![
            format!("{unread} of {total} bytes are in no function, and are not known to be padding or constants"),
            format!("the largest of {} such ranges starts at {address:#x}", coverage.unread.len()),
        ],
        help: "analyse the unstripped file, or pass --debug-file; give hand-written code and its data a `.type` and a `.size`".to_owned(),
    }
}
