//! The functions of Kubernetes' CEL for lists, sets and regular expressions, which the `cel` crate lacks.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::sync::Arc;

use cel::common::functions::Function;
use cel::common::types::{DYN_TYPE, INT_TYPE, LIST_TYPE, MAP_TYPE, STRING_TYPE};
use cel::common::value::{CowVal, Val};
use cel::objects::{Key, OptionalValue};
use cel::{DeclarationError, Env, ExecutionError, ResolveResult, Value};
use regex::Regex;

/// A list's or a map's `[key, value]` pairs, and the map of such pairs. No source can spell these names.
pub const PAIRS: &str = "@pairs";
pub const TO_MAP: &str = "@toMap";

/// Makes a function of values into one that the crate can call.
macro_rules! function {
    ($arguments:pat => $result:expr) => {
        (|given| {
            through_values(given, |values| match values {
                $arguments => $result,
                _ => Err(ExecutionError::MissingArgumentOrTarget),
            })
        }) as Function
    };
}

pub fn extension(env: &mut Env) -> Result<(), DeclarationError> {
    use Value::{Int, List, String as Text};
    for (name, function) in [
        ("sum", function!([List(items)] => sum(items))),
        ("min", function!([List(items)] => extreme(items, Ordering::Less))),
        ("max", function!([List(items)] => extreme(items, Ordering::Greater))),
        ("isSorted", function!([List(items)] => is_sorted(items))),
        ("first", function!([List(items)] => Ok(optional(items.first())))),
        ("last", function!([List(items)] => Ok(optional(items.last())))),
    ] {
        env.add_member_overload(name, name, LIST_TYPE, Vec::new(), function)?;
    }
    for (name, function) in [
        ("indexOf", function!([List(items), item] => Ok(index(items.iter().position(|it| it == item))))),
        ("lastIndexOf", function!([List(items), item] => Ok(index(items.iter().rposition(|it| it == item))))),
    ] {
        env.add_member_overload(name, name, LIST_TYPE, vec![DYN_TYPE], function)?;
    }
    for (name, function) in [
        ("sets.contains", function!([List(a), List(b)] => Ok(contains(a, b).into()))),
        ("sets.equivalent", function!([List(a), List(b)] => Ok((contains(a, b) && contains(b, a)).into()))),
        ("sets.intersects", function!([List(a), List(b)] => Ok(a.iter().any(|it| b.contains(it)).into()))),
    ] {
        env.add_overload(name, name, vec![LIST_TYPE, LIST_TYPE], function)?;
    }
    let first = function!([Text(text), Text(pattern)] => Ok(find(text, pattern, 1)?.pop().unwrap_or("".into())));
    let all = function!([Text(text), Text(pattern)] => Ok(find(text, pattern, -1)?.into()));
    let some = function!([Text(text), Text(pattern), Int(most)] => Ok(find(text, pattern, *most)?.into()));
    env.add_member_overload("find", "find", STRING_TYPE, vec![STRING_TYPE], first)?;
    env.add_member_overload("findAll", "findAll", STRING_TYPE, vec![STRING_TYPE], all)?;
    env.add_member_overload("findAll", "findAll.some", STRING_TYPE, vec![STRING_TYPE, INT_TYPE], some)?;
    let of_list = function!([List(items)] => Ok(pairs((0..).map(Int).zip(items.iter()))));
    let of_map = function!([Value::Map(map)] => Ok(pairs(map.map.iter().map(|(key, value)| (key.into(), value)))));
    env.add_overload(PAIRS, "list", vec![LIST_TYPE], of_list)?;
    env.add_overload(PAIRS, "map", vec![MAP_TYPE], of_map)?;
    env.add_overload(TO_MAP, TO_MAP, vec![LIST_TYPE], function!([List(pairs)] => to_map(pairs)))
}

fn through_values<'b, 'v>(
    given: Vec<CowVal<'b, 'v>>,
    function: fn(&[Value]) -> ResolveResult,
) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let values: Vec<Value> = given.iter().map(|it| Value::try_from(it.as_ref())).collect::<Result<_, _>>()?;
    Ok(CowVal::Owned(Box::<dyn Val>::try_from(function(&values)?)?))
}

fn sum(items: &[Value]) -> ResolveResult {
    let is_summable =
        |item: &&Value| matches!(item, Value::Int(_) | Value::UInt(_) | Value::Float(_) | Value::Duration(_));
    if let Some(other) = items.iter().find(|item| !is_summable(item)) {
        return Err(ExecutionError::function_error("sum", format!("an item is of the type {}", other.type_of())));
    }
    let Some((first, rest)) = items.split_first() else { return Ok(Value::Int(0)) };
    rest.iter().try_fold(first.clone(), |total, item| match (total, item) {
        (Value::Int(whole), Value::Float(fraction)) => Ok(Value::Float(whole as f64 + fraction)),
        (Value::Float(fraction), Value::Int(whole)) => Ok(Value::Float(fraction + *whole as f64)),
        (total, item) => total + item.clone(),
    })
}

fn order(a: &Value, b: &Value) -> Result<Ordering, ExecutionError> {
    a.partial_cmp(b).ok_or_else(|| ExecutionError::ValuesNotComparable(a.clone(), b.clone()))
}

fn extreme(items: &[Value], wanted: Ordering) -> ResolveResult {
    let name = if wanted.is_lt() { "min" } else { "max" };
    let first = items.first().ok_or_else(|| ExecutionError::function_error(name, "the list is empty"))?;
    items.iter().try_fold(first, |best, item| Ok(if order(item, best)? == wanted { item } else { best })).cloned()
}

fn is_sorted(items: &[Value]) -> ResolveResult {
    let steps: Result<Vec<_>, _> = items.iter().zip(items.iter().skip(1)).map(|(a, b)| order(a, b)).collect();
    Ok(steps?.iter().all(|step| step.is_le()).into())
}

fn optional(item: Option<&Value>) -> Value {
    Value::Opaque(Arc::new(item.cloned().map_or_else(OptionalValue::none, OptionalValue::of)))
}

fn index(found: Option<usize>) -> Value {
    Value::Int(found.map_or(-1, |index| index as i64))
}

fn contains(all: &[Value], some: &[Value]) -> bool {
    some.iter().all(|item| all.contains(item))
}

/// A negative `most` takes every match.
fn find(text: &str, pattern: &str, most: i64) -> Result<Vec<Value>, ExecutionError> {
    let pattern = Regex::new(pattern).map_err(|error| ExecutionError::function_error("find", error))?;
    Ok(pattern.find_iter(text).take(most.try_into().unwrap_or(usize::MAX)).map(|found| found.as_str().into()).collect())
}

fn pairs<'a>(entries: impl Iterator<Item = (Value, &'a Value)>) -> Value {
    entries.map(|(key, value)| vec![key, value.clone()]).collect::<Vec<_>>().into()
}

fn to_map(pairs: &[Value]) -> ResolveResult {
    let entry = |pair: &Value| match pair {
        Value::List(pair) if let [key, value] = pair.as_slice() => Some((key.clone().try_into().ok()?, value.clone())),
        _ => None,
    };
    let entries: Option<HashMap<Key, Value>> = pairs.iter().map(entry).collect();
    entries.map(Value::from).ok_or(ExecutionError::MissingArgumentOrTarget)
}
