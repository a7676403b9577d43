//! Puts the records, the script and the style into one HTML file.
//!
//! Nothing from the input reaches the markup but as base64, and the script shows it only as text.

use super::Findings;
use super::record::Record;
use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::json;
use std::fmt::Write;
use std::hash::{DefaultHasher, Hash, Hasher};

const TEMPLATE: &str = include_str!("page/page.html");
const STYLES: [&str; 2] = [include_str!("page/page.css"), include_str!("page/code.css")];
/// The script's modules, each after those that it imports.
const MODULES: [&str; 16] = [
    include_str!("page/dom.js"),
    include_str!("page/data.js"),
    include_str!("page/place.js"),
    include_str!("page/rows.js"),
    include_str!("page/cursor.js"),
    include_str!("page/source.js"),
    include_str!("page/flow.js"),
    include_str!("page/stages.js"),
    include_str!("page/layout.js"),
    include_str!("page/remarks.js"),
    include_str!("page/ir.js"),
    include_str!("page/assembly.js"),
    include_str!("page/graph.js"),
    include_str!("page/overview.js"),
    include_str!("page/sidebar.js"),
    include_str!("page/main.js"),
];

/// What the command was asked for.
pub struct About<'a> {
    pub file: &'a str,
    pub settings: &'a str,
    pub passes: Vec<&'static str>,
    pub patterns: &'a [String],
}

pub struct Page {
    pub html: String,
    /// How many functions lost their code to the size limit.
    pub left_out: usize,
}

pub fn render(about: &About, findings: Findings, size_limit: usize) -> Result<Page> {
    let mut records = findings.records;
    let left_out = trim(&mut records, size_limit);
    let passes = flyjib_passes::all_passes().filter(|pass| about.passes.contains(&pass.name));
    let passes = passes.map(|p| json!({ "name": p.name, "summary": p.summary, "late": p.is_late }));
    let index = pack(&Index {
        about: json!({
            "version": env!("CARGO_PKG_VERSION"),
            "file": about.file,
            "kind": findings.kind,
            "target": records.iter().find_map(|record| record.target.as_ref()),
            "settings": about.settings,
            "patterns": about.patterns,
            "total": findings.total,
            "left_out": left_out,
            "stripped": findings.is_stripped,
            "passes": passes.collect::<Vec<_>>(),
        }),
        functions: &records,
    });

    // The nonce depends on the input, so no input can hold it.
    let mut nonce = DefaultHasher::new();
    index.hash(&mut nonce);
    let shell = TEMPLATE
        .replace("{nonce}", &format!("{:016x}", nonce.finish()))
        .replace("/*{style}*/", &STYLES.concat())
        .replace("/*{script}*/", &script());
    let (head, tail) = shell.split_once("<!--{data}-->").unwrap_or((&shell, ""));

    let mut html = head.to_owned();
    let mut embed = |id: &str, packed: &str| {
        writeln!(
            html,
            "<script type=\"text/plain\" id=\"{id}\">{packed}</script>"
        )
    };
    embed("index", &index)?;
    for Record {
        identity,
        code,
        source,
        ..
    } in &records
    {
        for (kind, packed) in [("code", code), ("source", source)] {
            if let Some(packed) = packed {
                embed(
                    &format!("{kind}-{}.{}", identity.module, identity.index),
                    packed,
                )?;
            }
        }
    }
    html += tail;
    Ok(Page { html, left_out })
}

#[derive(Serialize)]
struct Index<'a> {
    about: serde_json::Value,
    functions: &'a [Record],
}

/// As JSON, compressed, in base64.
pub fn pack(value: &impl Serialize) -> String {
    let json = serde_json::to_vec(value).expect("every key is a string");
    BASE64_STANDARD.encode(miniz_oxide::deflate::compress_to_vec_zlib(&json, 6))
}

/// Drops the code that does not fit, that of changed functions last, and tells how many lost it.
fn trim(records: &mut [Record], mut room: usize) -> usize {
    let mut by_interest: Vec<_> = records.iter_mut().collect();
    by_interest.sort_by_key(|record| record.status);
    let mut left_out = 0;
    for record in by_interest {
        match room.checked_sub(
            record
                .code
                .iter()
                .chain(&record.source)
                .map(String::len)
                .sum(),
        ) {
            Some(rest) => room = rest,
            None => (record.code, record.source, left_out) = (None, None, left_out + 1),
        }
    }
    left_out
}

/// The modules as one. They then share a scope, so their imports, a line each, can go.
fn script() -> String {
    let lines = MODULES.iter().flat_map(|module| module.lines());
    let lines = lines.filter(|line| !line.starts_with("import "));
    lines.flat_map(|line| [line, "\n"]).collect()
}
