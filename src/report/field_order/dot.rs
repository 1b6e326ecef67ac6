//! The field access graphs as DOT.

use std::io::{self, Write};

use crate::field_order::{Edge, Layouts};
use crate::report::dot::quoted;
use crate::report::text::shortened;

const HOT: &str = ", fillcolor=\"#f4a582\"";

/// One cluster for each type. Hot bins are filled, and heavier edges are thicker.
pub(crate) fn write(out: &mut impl Write, layouts: &Layouts, top: usize) -> io::Result<()> {
    writeln!(
        out,
        "graph fields {{\n  node [shape=box, style=filled, fillcolor=white, fontname=monospace];"
    )?;
    for (cluster, allocation) in layouts.allocations.iter().take(top).enumerate() {
        let title = quoted(&format!("type {}", shortened(&allocation.display_name)));
        writeln!(out, "  subgraph cluster_{cluster} {{\n    label={title};")?;
        for (position, bin) in allocation.bins.iter().enumerate() {
            let moved = match bin.new_offset {
                offset if offset == bin.offset => String::new(),
                offset => format!(", to {offset}"),
            };
            let name = shortened(&bin.name);
            let label = quoted(&format!(
                "{name}\n{} bytes at {}{moved}\nreads {}, writes {}",
                bin.size, bin.offset, bin.reads, bin.writes
            ));
            let fill = if bin.is_hot { HOT } else { "" };
            writeln!(out, "    a{cluster}_{position} [label={label}{fill}];")?;
        }
        let heaviest = allocation.edges.iter().map(|edge| edge.weight).max();
        for &Edge { bins, weight } in &allocation.edges {
            let width = 0.3 + 5.0 * weight as f64 / heaviest.unwrap_or(1) as f64;
            write!(out, "    a{cluster}_{} -- a{cluster}_{}", bins[0], bins[1])?;
            writeln!(out, " [penwidth={width:.1}, tooltip=\"{weight}\"];")?;
        }
        writeln!(out, "  }}")?;
    }
    writeln!(out, "}}")
}
