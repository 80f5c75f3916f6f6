//! Says why an expression is false, or has no value.

use cel::common::ast::{Expr, LiteralValue};
use cel::{ExecutionError, IdedExpr};

use super::values::show;
use super::{Expression, Scope, duration, metric};

/// More would not fit a reason.
const MAX_READINGS: usize = 3;

impl Scope<'_> {
    pub(super) fn explain(&self, error: &ExecutionError) -> String {
        match (error, &self.reply) {
            (ExecutionError::NoSuchKey(key), Some(reply)) if **key == "json" => {
                format!("the reply is not JSON: {reply}")
            }
            (ExecutionError::NoSuchKey(key), Some(reply)) => format!("there is no field `{key}`; the reply is {reply}"),
            (ExecutionError::NoSuchKey(key), None) => format!("there is no field `{key}`"),
            (ExecutionError::FunctionError { function, message }, _)
                if [metric::NAME, duration::NAME].contains(&&**function) =>
            {
                message.clone()
            }
            (ExecutionError::IndexOutOfBounds(index), _) => format!("the list has no item {}", show(index)),
            (ExecutionError::UnsupportedBinaryOperator(operator, left, right), _) => {
                let (left, right) = (left.type_of(), right.type_of());
                format!("CEL has no `{operator}` for {left} and {right}; convert one, as with int() or double()")
            }
            (other, _) => other.to_string(),
        }
    }
}

impl Expression {
    /// The condition with the values that it read, such as `response.json.jobs == 0 (response.json.jobs is 3)`.
    pub fn with_readings(&self, scope: &Scope) -> String {
        let mut inputs = Vec::new();
        self.tree().into_iter().for_each(|tree| collect(tree, &mut inputs));
        let read = |(name, tree): (String, &IdedExpr)| Some(format!("{name} is {}", show(&scope.evaluate(tree).ok()?)));
        let readings: Vec<String> = inputs.into_iter().take(MAX_READINGS).filter_map(read).collect();
        if readings.is_empty() { self.to_string() } else { format!("{self} ({})", readings.join(", ")) }
    }
}

fn collect<'a>(tree: &'a IdedExpr, inputs: &mut Vec<(String, &'a IdedExpr)>) {
    match (&tree.expr, name_of(tree)) {
        (_, Some(name)) if inputs.iter().any(|(known, _)| *known == name) => {}
        (_, Some(name)) => inputs.push((name, tree)),
        (Expr::Call(call), _) => {
            call.target.as_deref().into_iter().chain(&call.args).for_each(|it| collect(it, inputs))
        }
        (Expr::Select(select), _) => collect(&select.operand, inputs),
        (Expr::Comprehension(each), _) => collect(&each.iter_range, inputs),
        _ => {}
    }
}

/// The name of a variable, a field of one, or a metric.
pub(super) fn name_of(tree: &IdedExpr) -> Option<String> {
    match &tree.expr {
        Expr::Ident(name) => Some(name.clone()),
        Expr::Select(select) if !select.test => Some(format!("{}.{}", name_of(&select.operand)?, select.field)),
        Expr::Call(call) if call.func_name == metric::NAME => match &call.args.first()?.expr {
            Expr::Literal(LiteralValue::String(name)) => Some(name.inner().into()),
            _ => None,
        },
        _ => None,
    }
}
