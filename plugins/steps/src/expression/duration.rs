//! Makes `duration()` read all of its text. The crate's stops after the last unit that it knows, so `6mo` is 6 minutes.

use std::mem::take;

use cel::common::ast::Expr;
use cel::extractors::Arguments;
use cel::{Context, ExecutionError, IdedExpr, Value};

use super::tree::{call, children};

pub const NAME: &str = "duration";
pub const EXPECTED: &str = "a duration, such as '90s' or '36h'; the largest unit is h";
/// Passes on its argument, unless that is text that is no duration. No source can spell this name.
const CHECK: &str = "@duration";
const UNITS: [&str; 6] = ["ns", "us", "ms", "s", "m", "h"];

/// Whether all of it is numbers with units, as Kubernetes' CEL demands.
pub fn is_whole(text: &str) -> bool {
    let text = text.strip_prefix(['-', '+']).unwrap_or(text);
    let is_numeric = |it: char| it.is_ascii_digit() || it == '.';
    let mut numbers = text.split(|it| !is_numeric(it)).filter(|it| !it.is_empty());
    let mut units = text.split(is_numeric).filter(|it| !it.is_empty());
    text == "0"
        || (text.starts_with(is_numeric) && !text.ends_with(is_numeric))
            && numbers.all(|number| number.parse::<f64>().is_ok())
            && units.all(|unit| UNITS.contains(&unit))
}

/// The crate lets no function be replaced, so each argument of `duration()` passes through one that checks it.
pub fn guard(tree: &IdedExpr, context: &mut Context) -> IdedExpr {
    context.add_function(CHECK, check).ok();
    let mut guarded = tree.clone();
    wrap_arguments(&mut guarded);
    guarded
}

fn wrap_arguments(tree: &mut IdedExpr) {
    children(&mut tree.expr).into_iter().for_each(wrap_arguments);
    if matches!(&tree.expr, Expr::Call(called) if called.func_name == NAME) {
        for argument in children(&mut tree.expr) {
            *argument = call(CHECK, None, vec![take(argument)]);
        }
    }
}

fn check(Arguments(arguments): Arguments) -> Result<Value, ExecutionError> {
    match arguments.first() {
        Some(Value::String(text)) if !is_whole(text) => {
            Err(ExecutionError::function_error(NAME, format!("'{text:.40}' is not {EXPECTED}")))
        }
        other => Ok(other.cloned().unwrap_or(Value::Null)),
    }
}
