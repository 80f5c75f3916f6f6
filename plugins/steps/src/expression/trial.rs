//! Finds the calls that can never work. The crate lists no signatures, so each is tried on samples of its arguments' types.

use cel::common::ast::operators::{CONDITIONAL, LOGICAL_AND, LOGICAL_OR};
use cel::common::ast::{CallExpr, Expr};
use cel::parser::PrattParser;
use cel::{Context, ExecutionError, IdedExpr};

use super::scope::ENV;
use super::{Type, tree};

/// No function takes more, with its target.
const MAX_OPERANDS: usize = 4;
const SAMPLES: [(&str, Type); 12] = [
    ("'1'", super::TEXT),
    ("1", Type::Number),
    ("[]", Type::List(&Type::Any)),
    ("{}", Type::Map(&Type::Any)),
    ("true", Type::Bool),
    ("[1][?0]", Type::Optional),
    ("1.0", Type::Number),
    ("timestamp('2030-01-01T00:00:00Z')", Type::Time),
    ("duration('1s')", Type::Duration),
    ("1u", Type::Number),
    ("null", Type::Null),
    ("b'1'", Type::Any),
];

thread_local! {
    static PARSED: Vec<IdedExpr> = {
        let parse = |source| PrattParser::new().enable_optional_syntax(true).parse(source).unwrap_or_default();
        SAMPLES.iter().map(|(source, _)| parse(source)).collect()
    };
}

/// `target` is the type of the call's target, unless it has none or that is only a namespace.
pub fn can_work(call: &CallExpr, target: Option<Type>, arguments: &[Type]) -> bool {
    let is_condition = |kind: &Type| matches!(kind, Type::Bool | Type::Any);
    match call.func_name.as_str() {
        // These may pass over an operand.
        LOGICAL_AND | LOGICAL_OR => return arguments.iter().all(is_condition),
        CONDITIONAL => return arguments.first().is_some_and(is_condition),
        _ => {}
    }
    let target =
        call.target.as_deref().map(|tree| target.map_or_else(|| vec![tree.clone()], |kind| samples(tree, kind)));
    let operands = call.args.iter().zip(arguments).map(|(tree, kind)| samples(tree, *kind));
    let choices: Vec<Vec<IdedExpr>> = target.into_iter().chain(operands).collect();
    choices.len() <= MAX_OPERANDS && any_works(&Context::with_env(ENV.clone()), call, &choices, Vec::new())
}

fn samples(tree: &IdedExpr, kind: Type) -> Vec<IdedExpr> {
    if matches!(tree.expr, Expr::Literal(_)) {
        return vec![tree.clone()];
    }
    let fits = |own: Type| matches!(kind, Type::Any) || kind.describe() == own.describe();
    PARSED.with(|all| all.iter().zip(SAMPLES).filter(|(_, (_, own))| fits(*own)).map(|(it, _)| it.clone()).collect())
}

fn any_works(context: &Context, call: &CallExpr, choices: &[Vec<IdedExpr>], mut chosen: Vec<IdedExpr>) -> bool {
    if let Some((next, rest)) = choices.split_first() {
        return next
            .iter()
            .any(|sample| any_works(context, call, rest, [&chosen[..], std::slice::from_ref(sample)].concat()));
    }
    let target = call.target.is_some().then(|| chosen.remove(0));
    !context.resolve(&tree::call(&call.func_name, target, chosen)).is_err_and(|error| is_about_types(&error))
}

/// Any other error may be due to the sample's value.
fn is_about_types(error: &ExecutionError) -> bool {
    use ExecutionError::*;
    matches!(error, NoSuchOverload(_) | UndeclaredReference(_) | UnexpectedType { .. } | UnsupportedBinaryOperator(..))
}
