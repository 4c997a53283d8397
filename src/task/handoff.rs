//! A handoff: what one stage of work tells the next, with a mechanical way to know that it is done.

use std::{io::Read, path::Path};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    base::{
        error::{IoContext, Result, refuse},
        path, text,
    },
    capture::policy::Patterns,
};

const MAX_SIZE: u64 = 1 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub struct Handoff {
    pub symptom: Option<String>,
    pub evidence: Vec<String>,
    /// `None` allows everything, and an empty list nothing.
    pub allowed_files: Option<Vec<String>>,
    pub acceptance: Acceptance,
    pub risks: Vec<String>,
    /// Where in the project it was read from. That file may then change, which changes nothing.
    #[serde(rename = "read_from", default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// Fields that mean nothing to us, kept for the reader.
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Acceptance {
    pub commands: Vec<String>,
}

pub struct Allowed {
    patterns: Patterns,
    /// The same as they were written, since brackets in a name such as `app/[id]/page.tsx` are no pattern.
    literal: Vec<String>,
}

impl Allowed {
    pub fn allows(&self, file: &[u8]) -> bool {
        let is_named = || self.literal.iter().any(|name| path::is_within(file, name.as_bytes()));
        self.patterns.decide(file, false).unwrap_or_else(is_named)
    }
}

/// Takes a list of strings out of `fields`.
fn strings(fields: &mut Map<String, Value>, key: &str, name: &str) -> Result<Option<Vec<String>>, String> {
    let list = fields.remove(key).filter(|value| !value.is_null()).map(serde_json::from_value).transpose();
    list.map_err(|_| format!("`{name}` must be a list of strings"))
}

impl Handoff {
    /// `-` is standard input.
    pub fn read(path: &Path) -> Result<Self> {
        let input: Box<dyn Read> = if path == "-" {
            Box::new(std::io::stdin())
        } else {
            Box::new(std::fs::File::open(path).cannot("read", path)?)
        };
        let text = std::io::read_to_string(input.take(MAX_SIZE + 1)).cannot("read", path)?;
        let parsed = if text.len() as u64 > MAX_SIZE {
            Err("it is over 1 MiB".into())
        } else {
            Self::parse(text::without_bom(&text))
        };
        let refusal = |why: String| {
            refuse(format!("{} is no handoff: {}", text::path(path), text::escape(why))).hint(
                r#"a handoff is JSON such as {"allowed_files": ["src/**"], "acceptance": {"commands": ["make test"]}}"#,
            )
        };
        Ok(parsed.map_err(refusal)?)
    }

    fn parse(text: &str) -> Result<Self, String> {
        let Some(Value::Object(mut fields)) =
            jsonc_parser::parse_to_serde_value(text, &Default::default()).map_err(|error| error.to_string())?
        else {
            return Err("it must be a JSON object".into());
        };
        let mut acceptance =
            fields.remove("acceptance").and_then(|value| value.as_object().cloned()).unwrap_or_default();
        let commands = strings(&mut acceptance, "commands", "acceptance.commands")?.unwrap_or_default();
        if commands.is_empty() || commands.iter().any(|command| command.trim().is_empty()) {
            return Err("it needs `acceptance.commands`, without which the task has no mechanical stop".into());
        }
        let allowed_files = strings(&mut fields, "allowed_files", "allowed_files")?;
        let leaves = |pattern: &&String| {
            pattern.trim().is_empty()
                || pattern.starts_with(['/', '~'])
                || pattern.contains(['\\', '\n'])
                || pattern.split('/').any(|name| name == "..")
        };
        if let Some(pattern) = allowed_files.iter().flatten().find(leaves) {
            return Err(format!(
                "`allowed_files` has \"{pattern}\", which is no path from the project's root with `/` between names"
            ));
        }
        // Misspelt, it would silently allow everything.
        if let Some(key) =
            fields.keys().find(|key| key.to_lowercase().replace(['_', '-', ' '], "").starts_with("allowedfile"))
        {
            return Err(format!("`{key}` should be `allowed_files`"));
        }
        let symptom = fields
            .remove("symptom")
            .map(serde_json::from_value)
            .transpose()
            .map_err(|_| "`symptom` must be a string")?
            .flatten();
        let evidence = strings(&mut fields, "evidence", "evidence")?.unwrap_or_default();
        let risks = strings(&mut fields, "risks", "risks")?.unwrap_or_default();
        fields.remove("read_from");
        let acceptance = Acceptance { commands };
        Ok(Handoff { symptom, evidence, allowed_files, acceptance, risks, file: None, rest: fields })
    }

    /// Patterns are those of `.gitignore`, except that a plain name means the one at the root.
    pub fn allowed(&self) -> Option<Allowed> {
        let names: Vec<_> =
            self.allowed_files.as_ref()?.iter().map(|name| name.trim().trim_start_matches("./").to_owned()).collect();
        let anchored = |name: &String| if name.starts_with(['*', '!']) { name.clone() } else { format!("/{name}") };
        let literal = |name: &String| match name.trim_end_matches("/**").trim_end_matches('/') {
            "." => String::new(),
            name => name.to_owned(),
        };
        Some(Allowed {
            patterns: Patterns::new(names.iter().map(anchored)),
            literal: names.iter().map(literal).collect(),
        })
    }
}
