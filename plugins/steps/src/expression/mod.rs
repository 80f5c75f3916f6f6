//! CEL expressions, and text that holds them.

mod arithmetic;
mod check;
mod duration;
mod explain;
mod fault;
mod library;
mod macros;
mod metric;
mod names;
mod page;
mod scope;
mod template;
mod tree;
mod trial;
mod values;

use std::cell::OnceCell;
use std::fmt;

use cel::common::ast::{Expr, LiteralValue, operators};
use cel::parser::PrattParser;
use cel::{IdedExpr, Value};
use offramp_sdk::{Error, Result, bail};
use serde::de::{self, Deserialize, Deserializer, Visitor};

pub use check::Need;
use fault::Fault;
pub use metric::Tally;
pub use names::{Field, Names, TEXT, Type, is_name};
pub use page::check_whole as check_whole_page;
pub use scope::Scope;
pub use template::Template;
pub use values::{Datum, Fields, from_json};

/// Bounds the parser's recursion, some of which its own limit misses.
const MAX_BYTES: usize = 2048;

/// It is parsed when first used, since most calls need few of a policy's expressions.
#[derive(Debug)]
pub struct Expression {
    source: String,
    tree: OnceCell<Result<IdedExpr, Fault>>,
}

impl Expression {
    pub fn new(source: &str) -> Self {
        Self { source: source.into(), tree: OnceCell::new() }
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    fn tree(&self) -> Result<&IdedExpr, Fault> {
        self.tree.get_or_init(|| parse(&self.source)).as_ref().map_err(Clone::clone)
    }

    pub fn reads(&self, variable: &str) -> bool {
        self.tree().is_ok_and(|tree| tree.references().has_variable(variable))
    }

    /// Whether it waits for some amount to run out: it reads a metric, or compares a number with 0 or a ceiling.
    pub fn counts(&self) -> bool {
        let is_code =
            |it: &IdedExpr| matches!(&it.expr, Expr::Select(it) if ["status", "exitCode"].contains(&&*it.field));
        let is_zero = |it: &IdedExpr| match &it.expr {
            Expr::Literal(LiteralValue::Int(number)) => *number.inner() == 0,
            Expr::Literal(LiteralValue::Double(number)) => *number.inner() == 0.0,
            _ => false,
        };
        let mut left = Vec::from_iter(self.tree());
        while let Some(IdedExpr { expr, .. }) = left.pop() {
            // A gauge that is to have some other value is a flag.
            let is_other = |it: &IdedExpr| matches!(it.expr, Expr::Literal(_)) && !is_zero(it);
            if matches!(expr, Expr::Call(call) if call.func_name == operators::EQUALS && call.args.iter().any(is_other))
            {
                continue;
            }
            if let Expr::Call(call) = expr
                && !call.args.iter().any(is_code)
                && (call.func_name == operators::EQUALS && call.args.iter().any(is_zero)
                    || [metric::NAME, operators::LESS, operators::LESS_EQUALS].contains(&&*call.func_name))
            {
                return true;
            }
            left.extend(tree::operands(expr));
        }
        false
    }

    /// The fields that it reads of this variable, if it reads nothing else.
    pub fn reads_only_fields_of(&self, variable: &str) -> Option<Vec<&str>> {
        let (mut fields, mut left) = (Vec::new(), vec![self.tree().ok()?]);
        while let Some(node) = left.pop().map(|tree| &tree.expr) {
            match node {
                Expr::Select(select) if matches!(&select.operand.expr, Expr::Ident(name) if name == variable) => {
                    fields.push(select.field.as_str())
                }
                Expr::Ident(_) => return None,
                Expr::Call(call) if call.func_name == metric::NAME => return None,
                other => left.extend(tree::operands(other)),
            }
        }
        Some(fields)
    }

    fn value(&self, scope: &Scope) -> Result<Value> {
        let tree = self.tree().map_err(|fault| Error::new(fault.message))?;
        scope
            .evaluate(tree)
            .map_err(|error| Error::new(format_args!("cannot tell `{self}`: {}", scope.explain(&error))))
    }

    pub fn holds(&self, scope: &Scope) -> Result<bool> {
        match self.value(scope)? {
            Value::Bool(holds) => Ok(holds),
            other => bail!("`{self}` is {}, not true or false; compare it with something", values::show(&other)),
        }
    }

    pub fn json(&self, scope: &Scope) -> Result<serde_json::Value> {
        let value = self.value(scope)?;
        values::to_json(&value).map_err(|problem| Error::new(format_args!("`{self}` {problem}")))
    }

    pub fn number(&self, scope: &Scope) -> Result<f64> {
        let value = self.json(scope)?;
        value.as_f64().ok_or_else(|| Error::new(format_args!("`{self}` is {value}, where a number is needed")))
    }

    pub fn text(&self, scope: &Scope) -> Result<String> {
        let value = self.value(scope)?;
        match values::to_text(&value) {
            Some(text) => Ok(text),
            None => bail!("`{self}` is {}, where text or a number is needed", values::show(&value)),
        }
    }
}

/// On one line, as a reason is.
impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source.split_whitespace().collect::<Vec<_>>().join(" "))
    }
}

fn parse(source: &str) -> Result<IdedExpr, Fault> {
    if source.trim().is_empty() {
        return Err(Fault::new(0, "the expression is empty; write one, or remove it"));
    }
    if source.len() > MAX_BYTES {
        return Err(Fault::new(0, format!("the expression is over {MAX_BYTES} bytes; split it up with `keep`")));
    }
    let parser = PrattParser::new().enable_optional_syntax(true).max_recursion_depth(check::MAX_DEPTH);
    let mut tree = parser.parse(source).map_err(|errors| match errors.errors.first() {
        Some(error) => Fault::of_syntax(source, error),
        None => Fault::new(0, "this is not CEL"),
    })?;
    arithmetic::rename(&mut tree, check::MAX_DEPTH);
    macros::expand(&mut tree, check::MAX_DEPTH);
    Ok(tree)
}

impl<'de> Deserialize<'de> for Expression {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Scalar("a CEL expression")).map(|source| Self::new(&source))
    }
}

/// Reads text, and also what YAML makes of an unquoted `true` or `5`.
struct Scalar(&'static str);

impl Visitor<'_> for Scalar {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; put it in quotes", self.0)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<String, E> {
        Ok(text.into())
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<String, E> {
        Ok(value.to_string())
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<String, E> {
        Ok(value.to_string())
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<String, E> {
        Ok(value.to_string())
    }
}
