//! The models downstream of a batch, as a small Mermaid graph.

use super::lineage::Lineage;
use crate::report::count;
use crate::report::markdown_text::fence;
use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;

const MOST_EDGES: usize = 20;

/// Markdown. The nearest models are drawn, and the rest are counted.
pub fn downstream(changed: &[&Path], lineage: &Lineage) -> String {
    let (mut reached, mut seen) = (changed.to_vec(), BTreeSet::from_iter(changed.iter().copied()));
    let (mut edges, mut next) = (Vec::new(), 0);
    while let Some(parent) = reached.get(next).copied() {
        for (place, child) in lineage.children(parent).enumerate() {
            edges.push((next >= changed.len(), place, parent, child));
            reached.extend(seen.insert(child).then_some(child));
        }
        next += 1;
    }
    if edges.is_empty() {
        return "No other model reads these.\n".to_owned();
    }
    // One model with many readers does not crowd out the others.
    edges.sort_by_key(|(is_indirect, place, ..)| (*is_indirect, if *is_indirect { 0 } else { *place }));
    let (mut drawn, mut graph) = (Vec::new(), "flowchart LR\n".to_owned());
    for (.., parent, child) in edges.iter().take(MOST_EDGES) {
        let [from, to] = [*parent, *child].map(|model| match drawn.iter().position(|known| *known == model) {
            Some(place) => format!("m{place}"),
            None => {
                drawn.push(model);
                let style = if changed.contains(&model) { ":::changed" } else { "" };
                format!("m{}[\"{}\"]{style}", drawn.len() - 1, label(model))
            }
        });
        _ = writeln!(graph, "  {from} --> {to}");
    }
    graph += "  classDef changed stroke-width:4px\n";
    let part = if edges.len() > MOST_EDGES { " The nearest are drawn." } else { "" };
    let total = count(reached.len() - changed.len(), "other model");
    format!("The changed models, with thick borders, feed {total}.{part}\n\n{}", fence("mermaid", &graph))
}

/// Mermaid's entity codes keep a name from being read as syntax.
fn label(model: &Path) -> String {
    let escaped = |c: char| if c.is_alphanumeric() || c == '_' { c.to_string() } else { format!("#{};", u32::from(c)) };
    model.file_stem().unwrap_or_default().to_string_lossy().chars().map(escaped).collect()
}
