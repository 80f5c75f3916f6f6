//! Walks and builds an expression's tree, for those who rewrite it.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, EntryExpr, Expr};

pub fn children(node: &mut Expr) -> Vec<&mut IdedExpr> {
    match node {
        Expr::Call(call) => call.target.as_deref_mut().into_iter().chain(&mut call.args).collect(),
        Expr::Comprehension(each) => {
            vec![&mut each.iter_range, &mut each.accu_init, &mut each.loop_step, &mut each.result]
        }
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Select(select) => vec![&mut select.operand],
        Expr::Map(map) => (map.entries.iter_mut())
            .flat_map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => vec![&mut entry.key, &mut entry.value],
                EntryExpr::StructField(_) => Vec::new(),
            })
            .collect(),
        _ => Vec::new(),
    }
}

/// As [`children`], to read.
pub fn operands(node: &Expr) -> Vec<&IdedExpr> {
    match node {
        Expr::Call(call) => call.target.as_deref().into_iter().chain(&call.args).collect(),
        Expr::Comprehension(each) => vec![&each.iter_range, &each.accu_init, &each.loop_step, &each.result],
        Expr::List(list) => list.elements.iter().collect(),
        Expr::Select(select) => vec![&select.operand],
        Expr::Map(map) => (map.entries.iter())
            .flat_map(|entry| match &entry.expr {
                EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
                EntryExpr::StructField(_) => Vec::new(),
            })
            .collect(),
        _ => Vec::new(),
    }
}

pub fn call(function: &str, target: Option<IdedExpr>, args: Vec<IdedExpr>) -> IdedExpr {
    node(Expr::Call(CallExpr { func_name: function.into(), target: target.map(Box::new), args }))
}

pub fn node(expr: Expr) -> IdedExpr {
    IdedExpr { id: 0, expr }
}
