//! The macros of Kubernetes' CEL that the quick parser lacks, since it takes only the standard ones.

use std::mem::take;

use cel::IdedExpr;
use cel::common::ast::operators::{
    ADD, CONDITIONAL, EQUALS, INDEX, LOGICAL_AND, LOGICAL_NOT, LOGICAL_OR, NOT_STRICTLY_FALSE,
};
use cel::common::ast::{CallExpr, ComprehensionExpr, Expr, ListExpr, LiteralValue};

use super::library::{PAIRS, TO_MAP};
use super::tree::{call, children, node};

/// The list extension's function that sorts a list by a list of keys.
const SORT: &str = "@sortByAssociatedKeys";
/// No source can spell these names.
const TARGET: &str = "@target";
const PAIR: &str = "@pair";
const RESULT: &str = "@result";

/// Rewrites each call within `depth` levels. A tree that is deeper is refused on load.
pub fn expand(tree: &mut IdedExpr, depth: u16) {
    let Some(depth) = depth.checked_sub(1) else { return };
    children(&mut tree.expr).into_iter().for_each(|child| expand(child, depth));
    let Expr::Call(CallExpr { func_name, target: Some(target), args }) = &mut tree.expr else { return };
    let variable = |tree: &IdedExpr| if let Expr::Ident(name) = &tree.expr { Some(name.clone()) } else { None };
    let variables: Vec<String> = args.iter().map_while(variable).collect();
    *tree = match (func_name.as_str(), variables.as_slice(), args.as_mut_slice()) {
        ("sortBy", [item, ..], [_, key]) => sorted(take(target), item, take(key)),
        ("optFlatMap", [item, ..], [_, value]) => if_present(take(target), item, take(value)),
        ("optMap", [item, ..], [_, value]) => {
            if_present(take(target), item, call("optional.of", None, vec![take(value)]))
        }
        (kind @ ("all" | "exists" | "existsOne" | "exists_one"), [key, value, ..], [_, _, test]) => {
            quantified(kind, take(target), of_pair(key, value, take(test)))
        }
        (kind @ ("transformList" | "transformMap"), [key, value, ..], [_, _, filter @ .., new]) if filter.len() < 2 => {
            let filter = filter.first_mut().map(|filter| of_pair(key, value, take(filter)));
            transformed(kind, take(target), filter, of_pair(key, value, take(new)))
        }
        _ => return,
    };
}

fn sorted(list: IdedExpr, item: &str, key: IdedExpr) -> IdedExpr {
    let keys = fold(name(TARGET), item, list_of(Vec::new()), appended(key));
    bind(TARGET, list, call(SORT, Some(name(TARGET)), vec![comprehension(keys)]))
}

fn if_present(optional: IdedExpr, item: &str, then: IdedExpr) -> IdedExpr {
    let ask = |function| call(function, Some(name(TARGET)), Vec::new());
    let branches = vec![ask("hasValue"), bind(item, ask("value"), then), call("optional.none", None, Vec::new())];
    bind(TARGET, optional, call(CONDITIONAL, None, branches))
}

fn quantified(kind: &str, range: IdedExpr, test: IdedExpr) -> IdedExpr {
    let over = |start: LiteralValue, step| fold(call(PAIRS, None, vec![range]), PAIR, literal(start), step);
    let unless_false = |condition| call(NOT_STRICTLY_FALSE, None, vec![condition]);
    let one = || literal(LiteralValue::Int(1.into()));
    comprehension(match kind {
        "all" => ComprehensionExpr {
            loop_cond: unless_false(name(RESULT)),
            ..over(LiteralValue::Boolean(true.into()), call(LOGICAL_AND, None, vec![name(RESULT), test]))
        },
        "exists" => ComprehensionExpr {
            loop_cond: unless_false(call(LOGICAL_NOT, None, vec![name(RESULT)])),
            ..over(LiteralValue::Boolean(false.into()), call(LOGICAL_OR, None, vec![name(RESULT), test]))
        },
        _ => ComprehensionExpr {
            result: call(EQUALS, None, vec![name(RESULT), one()]),
            ..over(LiteralValue::Int(0.into()), only_if(test, call(ADD, None, vec![name(RESULT), one()])))
        },
    })
}

fn transformed(kind: &str, range: IdedExpr, filter: Option<IdedExpr>, new: IdedExpr) -> IdedExpr {
    let is_map = kind == "transformMap";
    let step = appended(if is_map { list_of(vec![half(0), new]) } else { new });
    let step = filter.into_iter().fold(step, |step, filter| only_if(filter, step));
    let items = comprehension(fold(call(PAIRS, None, vec![range]), PAIR, list_of(Vec::new()), step));
    if is_map { call(TO_MAP, None, vec![items]) } else { items }
}

/// The crate's comprehensions have one variable, so the two are taken from a pair.
fn of_pair(key: &str, value: &str, body: IdedExpr) -> IdedExpr {
    bind(key, half(0), bind(value, half(1), body))
}

fn half(index: i64) -> IdedExpr {
    call(INDEX, None, vec![name(PAIR), literal(LiteralValue::Int(index.into()))])
}

/// A fold over nothing gives a value a name, so that it is evaluated only once.
fn bind(variable: &str, value: IdedExpr, body: IdedExpr) -> IdedExpr {
    let nothing = fold(list_of(Vec::new()), "", value, name(variable));
    comprehension(ComprehensionExpr { accu_var: variable.into(), result: body, ..nothing })
}

fn fold(range: IdedExpr, item: &str, start: IdedExpr, step: IdedExpr) -> ComprehensionExpr {
    ComprehensionExpr {
        iter_range: range,
        iter_var: item.into(),
        iter_var2: None,
        accu_var: RESULT.into(),
        accu_init: start,
        loop_cond: literal(LiteralValue::Boolean(true.into())),
        loop_step: step,
        result: name(RESULT),
    }
}

fn appended(item: IdedExpr) -> IdedExpr {
    call(ADD, None, vec![name(RESULT), list_of(vec![item])])
}

fn only_if(condition: IdedExpr, step: IdedExpr) -> IdedExpr {
    call(CONDITIONAL, None, vec![condition, step, name(RESULT)])
}

fn comprehension(parts: ComprehensionExpr) -> IdedExpr {
    node(Expr::Comprehension(Box::new(parts)))
}

fn list_of(items: Vec<IdedExpr>) -> IdedExpr {
    node(Expr::List(ListExpr::new(items)))
}

fn literal(value: LiteralValue) -> IdedExpr {
    node(Expr::Literal(value))
}

fn name(name: &str) -> IdedExpr {
    node(Expr::Ident(name.into()))
}
