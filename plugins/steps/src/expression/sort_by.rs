//! `list.sortBy(item, key)`. The list extension has it as a macro, but the quick parser takes only the standard ones.

use std::mem::take;

use cel::IdedExpr;
use cel::common::ast::operators::ADD;
use cel::common::ast::{CallExpr, ComprehensionExpr, Expr, ListExpr, LiteralValue};

use super::tree::{call, children, node};

/// The extension's function that sorts a list by a list of keys.
const SORT: &str = "@sortByAssociatedKeys";
/// No source can spell these names.
const LIST: &str = "@list";
const KEYS: &str = "@keys";

/// Rewrites each call within `depth` levels. A tree that is deeper is refused on load.
pub fn expand(tree: &mut IdedExpr, depth: u16) {
    let Some(depth) = depth.checked_sub(1) else { return };
    children(&mut tree.expr).into_iter().for_each(|child| expand(child, depth));
    if let Expr::Call(CallExpr { func_name, target: Some(list), args }) = &mut tree.expr
        && let ("sortBy", [IdedExpr { expr: Expr::Ident(item), .. }, key]) = (func_name.as_str(), args.as_mut_slice())
    {
        *tree = sorted(take(list), take(item), take(key));
    }
}

fn sorted(list: IdedExpr, item: String, key: IdedExpr) -> IdedExpr {
    let keys = fold(ComprehensionExpr {
        iter_range: name(LIST),
        iter_var: item,
        accu_var: KEYS.into(),
        accu_init: list_of(Vec::new()),
        loop_step: call(ADD, None, vec![name(KEYS), list_of(vec![key])]),
        result: name(KEYS),
        ..Default::default()
    });
    // A fold over nothing gives the list a name, so that it is evaluated only once.
    fold(ComprehensionExpr {
        iter_range: list_of(Vec::new()),
        accu_var: LIST.into(),
        accu_init: list,
        loop_step: name(LIST),
        result: call(SORT, Some(name(LIST)), vec![keys]),
        ..Default::default()
    })
}

fn fold(parts: ComprehensionExpr) -> IdedExpr {
    let loop_cond = node(Expr::Literal(LiteralValue::Boolean(true.into())));
    node(Expr::Comprehension(Box::new(ComprehensionExpr { loop_cond, ..parts })))
}

fn list_of(items: Vec<IdedExpr>) -> IdedExpr {
    node(Expr::List(ListExpr::new(items)))
}

fn name(name: &str) -> IdedExpr {
    node(Expr::Ident(name.into()))
}
