//! Findings as a SARIF 2.1.0 log.

use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use rayon::prelude::*;
use serde_json::{Value, json};
use xxhash_rust::xxh3::Xxh3;

use super::diagnostic::Diagnostic;
use super::{json, manual};
use crate::analysis::checks::{Code, Severity};
use crate::analysis::context::BinaryContext;
use crate::binary::dwarf::SourceLine;
use crate::symbols::names;

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const ESCAPED_IN_URIS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'-')
    .remove(b'_')
    .remove(b'.');

/// A kind of finding.
pub(crate) struct Rule {
    pub id: &'static str,
    pub severity: Severity,
    /// One sentence.
    pub synopsis: String,
    /// Markdown.
    pub help: String,
}

impl From<Code> for Rule {
    fn from(code: Code) -> Self {
        Self {
            id: code.as_str(),
            severity: code.severity(),
            synopsis: manual::synopsis(code).to_owned(),
            help: manual::section(code).to_owned(),
        }
    }
}

/// One run over any number of files. Code-scanning services take one run for each tool.
pub(crate) struct Log {
    /// Paths below it are written as relative ones.
    root: PathBuf,
    rules: Vec<Rule>,
    /// Each as JSON text, which takes a tenth of the memory of its tree.
    results: Vec<Vec<u8>>,
    failures: Vec<Value>,
}

impl Log {
    pub fn new(rules: Vec<Rule>) -> Self {
        Self {
            root: std::env::current_dir().unwrap_or_default(),
            rules,
            results: Vec::new(),
            failures: Vec::new(),
        }
    }

    pub fn add(&mut self, context: &BinaryContext<'_>, diagnostics: &[Diagnostic]) {
        let results = diagnostics.par_iter().map(|diagnostic| {
            let mut text = Vec::new();
            json::write(&mut text, &self.result(context, diagnostic)).expect("memory takes it");
            text
        });
        let mut results = results.collect();
        self.results.append(&mut results);
    }

    pub fn add_failure(&mut self, path: &Path, cause: &str) {
        self.failures.push(json!({
            "level": "error",
            "message": message(&names::printable(cause.as_bytes())),
            "locations": [{"physicalLocation": {"artifactLocation": self.artifact(path)}}],
        }));
    }

    pub fn write(self, out: &mut impl Write) -> io::Result<()> {
        let rules: Vec<Value> = self.rules.iter().map(rule).collect();
        let tool = json!({"driver": {"name": "boltlite", "version": env!("CARGO_PKG_VERSION"), "rules": rules}});
        let invocation = json!({
            "executionSuccessful": self.failures.is_empty(),
            "toolExecutionNotifications": self.failures,
        });
        write!(
            out,
            r#"{{"$schema":"{SCHEMA}","version":"2.1.0","runs":[{{"tool":"#
        )?;
        json::write(out, &tool)?;
        write!(out, r#","invocations":["#)?;
        json::write(out, &invocation)?;
        write!(out, r#"],"results":["#)?;
        for (position, result) in self.results.iter().enumerate() {
            out.write_all(if position > 0 { b"," } else { b"" })?;
            out.write_all(result)?;
        }
        writeln!(out, "]}}]}}")
    }

    fn result(&self, context: &BinaryContext<'_>, diagnostic: &Diagnostic) -> Value {
        let words = &diagnostic.words;
        let in_binary = |address: u64| {
            json!({
                "artifactLocation": self.artifact(context.binary().path()),
                "address": {"absoluteAddress": address},
            })
        };
        let physical = diagnostic.source().map_or_else(
            || in_binary(diagnostic.culprit()),
            |line| self.in_source(line),
        );
        let mut location = json!({"physicalLocation": physical});
        if let Some(function) = context.function_containing(diagnostic.culprit()) {
            location["logicalLocations"] =
                json!([{"kind": "function", "fullyQualifiedName": function.display_name()}]);
        }
        let mut related = Vec::new();
        for excerpt in &diagnostic.excerpts {
            let text = format!("`{}`: {}", excerpt.instruction, excerpt.label);
            let mut relate = |place: Value, text: &str| {
                related.push(json!({"id": related.len(), "physicalLocation": place, "message": message(text)}))
            };
            relate(in_binary(excerpt.address), &text);
            if let Some(line) = &excerpt.target_source {
                relate(self.in_source(line), "the target");
            }
        }
        let notes = String::from_iter(diagnostic.notes().map(|note| format!("note: {note}\n")));
        json!({
            "ruleId": diagnostic.code,
            "ruleIndex": self.rules.iter().position(|rule| rule.id == diagnostic.code),
            "level": diagnostic.severity.as_str(),
            "message": message(&format!("{}\n{notes}help: {}", words.message, words.help)),
            "analysisTarget": self.artifact(context.binary().path()),
            "locations": [location],
            "relatedLocations": related,
            "partialFingerprints": {"symbols/v1": fingerprint(context, diagnostic)},
        })
    }

    fn in_source(&self, source: &SourceLine) -> Value {
        let mut region = json!({"startLine": source.line});
        if let Some(column) = source.column {
            region["startColumn"] = column.into();
        }
        json!({"artifactLocation": self.artifact(Path::new(&source.file)), "region": region})
    }

    fn artifact(&self, path: &Path) -> Value {
        // A build folder beside the sources gives `build/../src/a.c`, which no service would match.
        let mut whole = PathBuf::new();
        for component in self.root.join(path).components() {
            if component != Component::ParentDir || !whole.pop() {
                whole.push(component);
            }
        }
        let path = whole.strip_prefix(&self.root).unwrap_or(&whole);
        let scheme = if path.is_absolute() { "file://" } else { "" };
        let encoded = percent_encode(path.as_os_str().as_encoded_bytes(), ESCAPED_IN_URIS);
        json!({"uri": format!("{scheme}{encoded}")})
    }
}

fn rule(rule: &Rule) -> Value {
    json!({
        "id": rule.id,
        "shortDescription": {"text": rule.synopsis},
        "fullDescription": {"text": rule.synopsis},
        "help": {"text": rule.help, "markdown": rule.help},
        "defaultConfiguration": {"level": rule.severity.as_str()},
    })
}

/// Even plain text in SARIF has `{0}` for arguments and `[text](target)` for links.
fn message(text: &str) -> Value {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '{' | '}' => escaped.push(character),
            '[' | ']' | '\\' => escaped.push('\\'),
            _ => {}
        }
        escaped.push(character);
    }
    json!({"text": escaped})
}

/// Names outlast addresses, so that a service can follow a finding from build to build.
fn fingerprint(context: &BinaryContext<'_>, diagnostic: &Diagnostic) -> String {
    let mut hash = Xxh3::new();
    hash.update(diagnostic.code.as_bytes());
    for &id in &diagnostic.functions {
        hash.update(b"\0");
        hash.update(context.function(id).display_name().as_bytes());
    }
    format!("{:016x}", hash.digest())
}
