//! The object graph as DOT and as JSON: what is alive at exit, and what surrounded each finding.

use super::json::{call, write_pretty};
use super::{SCHEMA, WithField, streamed};
use crate::report::graph::{Graph, Link};
use crate::report::model::Report;
use crate::report::words::{shortened, visible};
use crate::rules::{Rule, State};
use serde_json::{Value, json};
use std::io::{self, Write};

/// A graph with its title, and the index of its finding in the JSON report.
struct Titled<'a> {
    title: String,
    finding: Option<usize>,
    graph: &'a Graph,
}

/// Leaks have no graph of their own here: they are what is alive at exit.
fn graphs(report: &Report) -> impl Iterator<Item = Titled<'_>> {
    let findings = report.items.iter().enumerate().filter(|(_, item)| item.rule != Rule::Leak);
    let surroundings = findings.filter(|(_, item)| !item.graph.nodes.is_empty()).map(|(at, item)| Titled {
        title: format!("{} at {}", item.rule.id(), item.place()),
        finding: Some(at),
        graph: &item.graph,
    });
    std::iter::once(Titled { title: "alive at exit".to_owned(), finding: None, graph: &report.alive_at_exit })
        .chain(surroundings)
}

pub fn write_json(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let graphs = graphs(report).map(|Titled { title, finding, graph }| {
        let nodes = graph.nodes.iter().enumerate().map(|(id, node)| {
            json!({
                "id": id,
                "kind": node.kind,
                "name": node.first.map(|name| name.to_string()),
                "label": node.label,
                "state": node.state,
                "count": node.count,
                "bytes": node.bytes,
                "call": call(&node.stack),
                "location": node.stack.location(),
            })
        });
        json!({ "title": title, "finding": finding, "nodes": nodes.collect::<Value>(), "edges": graph.edges })
    });
    write_pretty(out, &WithField(json!({ "schema": SCHEMA }), "graphs", streamed(graphs)))
}

pub fn write_dot(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let start = concat!(
        "digraph clsan {\n  rankdir=LR;\n  fontname=\"sans-serif\";\n",
        "  node [shape=box, style=\"rounded,filled\", fontname=\"sans-serif\", fontsize=11];\n",
        "  edge [color=\"#667085\", fontname=\"sans-serif\", fontsize=9];\n",
    );
    out.write_all(start.as_bytes())?;
    for (number, Titled { title, graph, .. }) in graphs(report).enumerate() {
        writeln!(out, "  subgraph cluster_{number} {{\n    label=\"{}\";", quoted(&title))?;
        for (id, node) in graph.nodes.iter().enumerate() {
            let place = (!node.stack.frames.is_empty()).then(|| node.stack.place());
            let label: Vec<_> =
                [node.title(), node.condition()].iter().chain(&place).map(|line| quoted(line)).collect();
            let look = match node.state {
                State::Owned => "fillcolor=\"#dbeafe\"",
                State::Held => "fillcolor=\"#fef3c7\"",
                State::Deleted => "fillcolor=\"#fee2e2\", style=\"rounded,filled,dashed\"",
            };
            writeln!(out, "    n{number}_{id} [label=\"{}\", {look}];", label.join("\\n"))?;
        }
        for edge in &graph.edges {
            let label = graph.link(edge).meaning();
            let style = match graph.link(edge) {
                Link::Child => "solid",
                Link::Argument => "dashed",
                Link::FormerChild | Link::Command => "dotted",
            };
            writeln!(out, "    n{number}_{} -> n{number}_{} [label=\"{label}\", style={style}];", edge.from, edge.to)?;
        }
        writeln!(out, "  }}")?;
    }
    writeln!(out, "}}")
}

/// Graphviz expands backslash sequences and HTML entities inside a quoted label.
fn quoted(text: &str) -> String {
    visible(&shortened(text, 200)).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}
