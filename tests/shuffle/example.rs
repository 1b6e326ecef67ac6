//! Moves every function of a PIE or a shared library to a random place: `shuffle IN OUT [SEED]`.
//!
//! If the program still works, the analysis has found every reference to its code.

mod rewriter;

use anyhow::{Context, bail};
use boltlite::{Binary, BinaryContext, DebugFile};

fn main() -> anyhow::Result<()> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let (input, output, seed) = match &arguments[..] {
        [input, output] => (input, output, 0),
        [input, output, seed] => (
            input,
            output,
            seed.to_string_lossy().parse().context("SEED")?,
        ),
        _ => bail!("usage: shuffle IN OUT [SEED]"),
    };
    let binary = Binary::open_with(input, &DebugFile::Ignore)?;
    let context = BinaryContext::analyze(&binary)?;
    let shuffled =
        rewriter::shuffle(&context, seed).with_context(|| binary.path().display().to_string())?;
    for (function, reason) in &shuffled.stayed {
        println!(
            "{:#x} {} ({} bytes) stays: {reason}",
            function.address(),
            function.display_name(),
            function.size()
        );
    }
    println!("moved {:.2}% of the code", 100.0 * shuffled.moved_share);
    // OUT may be IN, which is still mapped.
    let draft = tempfile::NamedTempFile::with_prefix_in(
        ".shuffle-",
        std::path::absolute(output)?.with_file_name(""),
    )?;
    std::fs::write(&draft, shuffled.bytes)?;
    std::fs::set_permissions(&draft, std::fs::metadata(input)?.permissions())?;
    draft.persist(output)?;
    Ok(())
}
