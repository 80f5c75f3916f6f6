//! Text with `${expression}` in it. What an expression gives is never read as a template again.

use cel::parser::pratt_parser::TokenKind;
use offramp_sdk::{Error, Result};
use serde::de::{Deserialize, Deserializer};

use super::fault::tokens;
use super::{Expression, Fault, Names, Need, Scalar, Scope};

#[derive(Debug)]
pub struct Template {
    source: String,
    parts: Result<Vec<Part>, Fault>,
}

#[derive(Debug)]
enum Part {
    Text(String),
    /// With the byte at which it starts.
    Value(Expression, usize),
}

impl Template {
    pub fn new(source: &str) -> Self {
        Self { source: source.into(), parts: split(source) }
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    pub fn check(&self, key: &str, names: &Names) -> Result<()> {
        self.check_for(key, names, Need::Text)
    }

    pub fn check_for(&self, key: &str, names: &Names, need: Need) -> Result<()> {
        let parts = self.parts.as_ref().map_err(|fault| Error::new(fault.locate(key, &self.source)))?;
        parts.iter().try_for_each(|part| match part {
            Part::Text(_) => Ok(()),
            Part::Value(value, start) => value.check_within(key, (&self.source, *start), names, need),
        })
    }

    /// The pieces that are sent as they are written.
    pub fn literals(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().flatten().filter_map(|part| if let Part::Text(text) = part { Some(&**text) } else { None })
    }

    pub fn values(&self) -> impl Iterator<Item = &Expression> {
        self.parts.iter().flatten().filter_map(|part| if let Part::Value(value, _) = part { Some(value) } else { None })
    }

    pub fn has_values(&self) -> bool {
        self.values().next().is_some()
    }

    /// The expression, if the template is that and nothing else.
    pub fn sole_value(&self) -> Option<&Expression> {
        match self.parts.as_deref() {
            Ok([Part::Value(value, _)]) => Some(value),
            _ => None,
        }
    }

    pub fn render(&self, scope: &Scope) -> Result<String> {
        self.render_with(scope, |_, value| Ok(value.into()))
    }

    /// `fit` is given the text so far and a value. It returns the value as it may stand there, or what is wrong with it.
    pub fn render_with(
        &self,
        scope: &Scope,
        fit: impl Fn(&str, &str) -> Result<String, &'static str>,
    ) -> Result<String> {
        let mut text = String::new();
        for part in self.parts.as_ref().map_err(|fault| Error::new(&fault.message))? {
            match part {
                Part::Text(literal) => text += literal,
                Part::Value(value, _) => {
                    let fitted = fit(&text, &value.text(scope)?);
                    text += &fitted.map_err(|problem| Error::new(format_args!("`{value}` {problem}")))?;
                }
            }
        }
        Ok(text)
    }
}

fn split(source: &str) -> Result<Vec<Part>, Fault> {
    let (mut parts, mut rest) = (Vec::new(), source);
    while let Some((text, after)) = rest.split_once("${") {
        if text.ends_with('$') {
            parts.push(Part::Text(format!("{text}{{")));
            rest = after;
            continue;
        }
        let start = source.len() - after.len();
        let unclosed =
            || Fault::new(start - 2, "this ${ is not CEL up to a }; for the characters themselves, write $${");
        let (inside, closed) = closing_brace(after).and_then(|end| after.split_at_checked(end)).ok_or_else(unclosed)?;
        parts.extend((!text.is_empty()).then(|| Part::Text(text.into())));
        parts.push(Part::Value(Expression::new(inside), start));
        rest = &closed[1..];
    }
    parts.extend((!rest.is_empty()).then(|| Part::Text(rest.into())));
    Ok(parts)
}

/// An expression may have braces of its own, in a map or in quotes.
fn closing_brace(text: &str) -> Option<usize> {
    let mut open = 0_usize;
    for (kind, at) in tokens(text) {
        match kind {
            TokenKind::TokRightBrace if open == 0 => return Some(at.start),
            TokenKind::TokRightBrace => open -= 1,
            TokenKind::TokLeftBrace => open += 1,
            _ => {}
        }
    }
    None
}

impl<'de> Deserialize<'de> for Template {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Scalar("text")).map(|source| Self::new(&source))
    }
}
