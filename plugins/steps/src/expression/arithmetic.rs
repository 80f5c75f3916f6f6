//! Lets arithmetic mix whole and fractional numbers. JSON writes 2.0 as 2, so no check on load could tell which an app
//! will send.

use cel::common::ast::operators::{ADD, DIVIDE, MODULO, MULTIPLY, SUBSTRACT};
use cel::common::ast::{CallExpr, Expr};
use cel::common::functions::Function;
use cel::common::types::{CelDouble, CelInt, CelUInt, DYN_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{DeclarationError, Env, ExecutionError, IdedExpr, Value};

use super::tree::children;

/// The crate lets no operator be replaced, so each is renamed with this before it.
const PREFIX: &str = "@mixed";

macro_rules! operator {
    ($name:literal, $sign:tt, $kind:ident.$method:ident) => {
        (|operands| {
            let [left, right] = operands.as_slice() else { return Err(ExecutionError::MissingArgumentOrTarget) };
            let (left, right) = (left.as_ref(), right.as_ref());
            if let Some((left, right)) = fractions(left, right) {
                // No comparison with NaN is true, so its negation would pass for a "yes".
                let result = Some(left $sign right).filter(|result| !result.is_nan());
                let undefined = || ExecutionError::function_error($name, format!("{left} and {right} give no number"));
                return Ok(CowVal::owned(CelDouble::from(result.ok_or_else(undefined)?)));
            }
            let unsupported = || ExecutionError::UnsupportedBinaryOperator($name, value(left), value(right));
            Ok(CowVal::Owned(left.$kind().ok_or_else(unsupported)?.$method(right)?.into_owned()))
        }) as Function
    };
}

const OPERATORS: [(&str, Function); 5] = [
    (ADD, operator!("add", +, as_adder.add)),
    (SUBSTRACT, operator!("sub", -, as_subtractor.sub)),
    (MULTIPLY, operator!("mul", *, as_multiplier.mul)),
    (DIVIDE, operator!("div", /, as_divider.div)),
    (MODULO, operator!("rem", %, as_modder.modulo)),
];

pub fn extension(env: &mut Env) -> Result<(), DeclarationError> {
    OPERATORS.into_iter().try_for_each(|(operator, function)| {
        env.add_overload(&format!("{PREFIX}{operator}"), operator, vec![DYN_TYPE, DYN_TYPE], function)
    })
}

/// Renames each operator within `depth` levels. A tree that is deeper is refused on load.
pub fn rename(tree: &mut IdedExpr, depth: u16) {
    let Some(depth) = depth.checked_sub(1) else { return };
    children(&mut tree.expr).into_iter().for_each(|child| rename(child, depth));
    // The crate has a quick way to append to a list, which goes by the operator's name.
    if let Expr::Call(CallExpr { func_name, args, .. }) = &mut tree.expr
        && OPERATORS.iter().any(|(operator, _)| operator == func_name)
        && !args.iter().any(|operand| matches!(operand.expr, Expr::List(_)))
    {
        func_name.insert_str(0, PREFIX);
    }
}

/// A function's name as the parser gave it.
pub fn plain_name(function: &str) -> &str {
    function.strip_prefix(PREFIX).unwrap_or(function)
}

fn value(operand: &dyn Val) -> Value {
    Value::try_from(operand).unwrap_or(Value::Null)
}

/// Both as fractional numbers, if both are numbers and either is fractional.
fn fractions(left: &dyn Val, right: &dyn Val) -> Option<(f64, f64)> {
    let fraction = |value: &dyn Val| value.downcast_ref::<CelDouble>().map(|it| *it.inner());
    let number = |value: &dyn Val| {
        let signed = || value.downcast_ref::<CelInt>().map(|it| *it.inner() as f64);
        fraction(value).or_else(signed).or_else(|| value.downcast_ref::<CelUInt>().map(|it| *it.inner() as f64))
    };
    fraction(left).or(fraction(right))?;
    number(left).zip(number(right))
}
