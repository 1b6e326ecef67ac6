//! The field access graphs as DOT.

use std::io::{self, Write};

use crate::field_order::Layouts;
use crate::report::dot::quoted;
use crate::report::text::shortened;

/// One cluster for each type. Hot bins are filled, and heavier edges are thicker.
pub(crate) fn write(out: &mut impl Write, layouts: &Layouts, top: usize) -> io::Result<()> {
    writeln!(
        out,
        "graph fields {{\n  node [shape=box, style=filled, fillcolor=white, fontname=monospace];"
    )?;
    for (cluster, allocation) in layouts.allocations.iter().take(top).enumerate() {
        let title = format!("type {}", shortened(&allocation.display_name));
        writeln!(
            out,
            "  subgraph cluster_{cluster} {{\n    label={};",
            quoted(&title)
        )?;
        for (position, bin) in allocation.bins.iter().enumerate() {
            let moved = match bin.new_offset {
                offset if offset == bin.offset => String::new(),
                offset => format!(", to {offset}"),
            };
            let name = shortened(&bin.name);
            let label = format!(
                "{name}\n{} bytes at {}{moved}\nreads {}, writes {}",
                bin.size, bin.offset, bin.reads, bin.writes
            );
            let fill = if bin.is_hot {
                ", fillcolor=\"#f4a582\""
            } else {
                ""
            };
            writeln!(
                out,
                "    a{cluster}_{position} [label={}{fill}];",
                quoted(&label)
            )?;
        }
        let heaviest = allocation
            .edges
            .iter()
            .map(|edge| edge.weight)
            .max()
            .unwrap_or(1);
        for edge in &allocation.edges {
            let ([a, b], width) = (edge.bins, 0.3 + 5.0 * edge.weight as f64 / heaviest as f64);
            writeln!(
                out,
                "    a{cluster}_{a} -- a{cluster}_{b} [penwidth={width:.1}, tooltip=\"{}\"];",
                edge.weight
            )?;
        }
        writeln!(out, "  }}")?;
    }
    writeln!(out, "}}")
}
