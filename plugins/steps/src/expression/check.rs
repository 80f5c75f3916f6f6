//! Checks an expression on load. The `cel` crate has no checker, and would find a misspelt name only when a pod leaves.

use cel::common::ast::operators::{
    ADD, CONDITIONAL, EQUALS, GREATER, GREATER_EQUALS, IN, INDEX, LESS, LESS_EQUALS, LOGICAL_AND, LOGICAL_NOT,
    LOGICAL_OR, NOT_EQUALS, OPT_INDEX, OPT_SELECT, SUBSTRACT,
};
use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue};
use cel::{Context, IdedExpr};
use offramp_sdk::{Error, flaws};

use super::explain::name_of;
use super::fault::{Fault, Place, TOO_DEEP};
use super::scope::ENV;
use super::tree::operands;
use super::{Expression, Names, TEXT, Type, arithmetic, duration, metric, trial};

/// Evaluation recurses, and must not run out of stack.
pub const MAX_DEPTH: u16 = 32;
const COMPARISONS: [&str; 7] = [EQUALS, NOT_EQUALS, LESS, LESS_EQUALS, GREATER, GREATER_EQUALS, IN];

const UNWRAP: &str = "give it a default with orValue()";

type Checked<'a> = Result<Type<'a>, Fault>;

/// What an expression's place makes of its value.
#[derive(Clone, Copy)]
pub enum Need {
    Text,
    Json,
    Number,
}

impl Expression {
    fn check<'a>(&'a self, names: &Names<'a>) -> Checked<'a> {
        Checker { source: &self.source, depth: 0, comparisons: 0 }.walk(self.tree()?, names)
    }

    /// `key` names its place, where it starts at byte `start` of `whole`.
    pub(super) fn check_within(
        &self,
        key: &str,
        (whole, start): (&str, usize),
        names: &Names,
        need: Need,
    ) -> Result<(), Error> {
        let kind = self
            .check(names)
            .map_err(|fault| Error::new(Fault { at: start + fault.at, ..fault }.locate(key, whole)))?;
        let needed = match (need, kind) {
            (_, Type::Any | Type::Number) | (Need::Text | Need::Json, Type::Text(_) | Type::Bool) => return Ok(()),
            (Need::Json, Type::Null | Type::List(_) | Type::Map(_) | Type::Record(_)) => return Ok(()),
            (Need::Text, _) => "text or a number",
            (Need::Json, _) => "a value of JSON",
            (Need::Number, _) => "a number",
        };
        let fix = if matches!(kind, Type::Optional) { UNWRAP } else { "convert it, as with string(), join() or int()" };
        flaws::report(&format!("settings.{key}: `{self}` is {}, where {needed} is needed; {fix}", kind.describe()));
        Ok(())
    }

    pub fn check_value(&self, key: &str, names: &Names, need: Need) -> Result<(), Error> {
        self.check_within(key, (&self.source, 0), names, need)
    }

    pub fn check_condition(&self, names: &Names) -> Result<(), Fault> {
        match self.check(names)? {
            Type::Bool | Type::Any => Ok(()),
            Type::Optional => {
                report(&self.source, &format!("it is an optional value, not true or false; {UNWRAP}"));
                Ok(())
            }
            other => Err(Fault::new(0, format!("this is {}, not true or false; compare it", other.describe()))),
        }
    }
}

/// Visits the tree in the order of the source.
struct Checker<'s> {
    source: &'s str,
    depth: u16,
    /// How many it has passed.
    comparisons: usize,
}

impl Checker<'_> {
    fn walk<'a>(&mut self, tree: &'a IdedExpr, names: &Names<'a>) -> Checked<'a> {
        if self.depth == MAX_DEPTH {
            return Err(Fault::new(0, TOO_DEEP));
        }
        self.depth += 1;
        let kind = self.node(&tree.expr, names);
        self.depth -= 1;
        kind
    }

    fn node<'a>(&mut self, node: &'a Expr, names: &Names<'a>) -> Checked<'a> {
        match node {
            Expr::Literal(literal) => Ok(type_of(literal)),
            Expr::Ident(name) => self.variable(name, names),
            Expr::Select(select) => {
                let holder = self.walk(&select.operand, names)?;
                let field = self.field(&select.operand, holder, &select.field)?;
                Ok(if select.test { Type::Bool } else { field })
            }
            Expr::List(list) => {
                list.elements.iter().try_for_each(|item| self.walk(item, names).map(drop))?;
                Ok(Type::List(&Type::Any))
            }
            Expr::Map(map) => {
                for entry in &map.entries {
                    let EntryExpr::MapEntry(entry) = &entry.expr else { return Err(Fault::new(0, "this is not CEL")) };
                    self.walk(&entry.key, names)?;
                    self.walk(&entry.value, names)?;
                }
                Ok(Type::Map(&Type::Any))
            }
            Expr::Call(call) => match call.args.as_slice() {
                [left, right] if COMPARISONS.contains(&&*call.func_name) => self.comparison(call, left, right, names),
                _ => self.call(call, names),
            },
            Expr::Comprehension(each) => self.comprehension(each, names),
            Expr::Struct(message) => {
                Err(self.fault(Place::Variable(&message.type_name), "there are no message types; write a map"))
            }
            Expr::Unspecified => Err(Fault::new(0, "this is not CEL")),
        }
    }

    fn variable<'a>(&self, name: &str, names: &Names<'a>) -> Checked<'a> {
        names.find(name).or_else(|| ENV.types().find_type(name).map(|_| Type::Any)).ok_or_else(|| {
            let problem = format!("there is no `{name}` here; put text in quotes, or use {}", names.list());
            self.fault(Place::Variable(name), problem)
        })
    }

    fn field<'a>(&self, operand: &IdedExpr, holder: Type<'a>, field: &str) -> Checked<'a> {
        let advice = match holder {
            Type::Any | Type::Optional => return Ok(holder),
            Type::Map(value) => return Ok(*value),
            Type::Record(groups) => match groups.concat() {
                fields if fields.is_empty() => "name it in `values`, or in an earlier step's `keep`".into(),
                fields => match fields.iter().find(|(name, _)| *name == field) {
                    Some((_, kind)) => return Ok(*kind),
                    None => format!("it has {}", fields.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ")),
                },
            },
            other => format!("it is {}", other.describe()),
        };
        Err(self.fault(Place::Field(field), format!("{} has no `{field}` here; {advice}", subject(operand))))
    }

    fn comprehension<'a>(&mut self, each: &'a ComprehensionExpr, names: &Names<'a>) -> Checked<'a> {
        let item = match self.walk(&each.iter_range, names)? {
            Type::List(item) => *item,
            Type::Any | Type::Map(_) | Type::Record(_) => Type::Any,
            other => {
                report(self.source, &format!("{} has no items to go through; give a list or a map", other.describe()));
                Type::Any
            }
        };
        let names = names.clone().with(&each.accu_var, self.walk(&each.accu_init, names)?);
        self.walk(&each.loop_step, &names.clone().with(&each.iter_var, item))?;
        self.walk(&each.result, &names)
    }

    /// `when: cause == 'scaledown'` or `pod.ordinal == '0'` would skip its step for ever, and let the pod go.
    fn comparison<'a>(
        &mut self,
        call: &CallExpr,
        left: &'a IdedExpr,
        right: &'a IdedExpr,
        names: &Names<'a>,
    ) -> Checked<'a> {
        let operator = call.func_name.as_str();
        let left = (left, self.walk(left, names)?);
        let place = Place::Comparison(self.comparisons);
        // `exists_one` adds a comparison that the source lacks.
        self.comparisons += usize::from(!name_of(left.0).is_some_and(|name| name.starts_with('@')));
        let kinds = [left.1, self.walk(right, names)?];
        match kinds {
            [Type::Optional, Type::Optional | Type::Any] | [Type::Any, Type::Optional] if operator != IN => {}
            [Type::Optional, _] | [_, Type::Optional] => {
                report(self.source, &format!("an optional value never equals a plain one; {UNWRAP}"))
            }
            _ => self.try_out(call, None, &kinds),
        }
        let others = match (operator, &right.expr, kinds[1]) {
            (IN, Expr::List(list), _) => list.elements.iter().map(|item| (item, type_if_literal(item))).collect(),
            (IN, _, Type::List(item)) => vec![(right, *item)],
            (IN, _, Type::Any | Type::Optional | Type::Map(_) | Type::Record(_)) => Vec::new(),
            (IN, _, other) => {
                let problem =
                    format!("`in` takes a list or a map, not {}; search text with contains()", other.describe());
                return Err(self.fault(place, problem));
            }
            (_, _, kind) => vec![(right, kind)],
        };
        match others.into_iter().find_map(|other| mismatch(left, other).or_else(|| mismatch(other, left))) {
            Some(problem) => Err(self.fault(place, problem)),
            None => Ok(Type::Bool),
        }
    }

    fn call<'a>(&mut self, call: &'a CallExpr, names: &Names<'a>) -> Checked<'a> {
        let space = call.target.as_deref().and_then(name_of);
        // In `lists.range(3)`, `lists` is no variable.
        let mut target = None;
        if !space.is_some_and(|space| is_function(&format!("{space}.{}", call.func_name))) {
            target = call.target.as_deref().map(|target| self.walk(target, names)).transpose()?;
            self.function(call, names)?;
        }
        let arguments: Vec<Type> = call.args.iter().map(|it| self.walk(it, names)).collect::<Result<_, _>>()?;
        self.constant(call)?;
        if let (OPT_SELECT, [operand, field], [holder, _]) = (&*call.func_name, &*call.args, &*arguments) {
            self.field(operand, *holder, text_of(field).unwrap_or_default())?;
        }
        match call.func_name.as_str() {
            metric::NAME if !is_metric_call(call, &arguments) => report(self.source, metric::USAGE),
            metric::NAME => {}
            _ => self.try_out(call, target, &arguments),
        }
        Ok(result_of(arithmetic::plain_name(&call.func_name), &arguments))
    }

    fn try_out(&self, call: &CallExpr, target: Option<Type>, arguments: &[Type]) {
        if !trial::can_work(call, target, arguments) {
            let name = arithmetic::plain_name(&call.func_name).replace(['_', '@'], "");
            let kinds: Vec<_> = target.iter().chain(arguments).map(|kind| kind.describe()).collect();
            report(self.source, &format!("`{name}` cannot take {}; convert or correct them", kinds.join(" and ")));
        }
    }

    fn function(&self, call: &CallExpr, names: &Names) -> Result<(), Fault> {
        let name = call.func_name.as_str();
        let is_operator = !name.ends_with(|it: char| it.is_ascii_alphanumeric()) || name.starts_with('@');
        let is_misused = || {
            let has_bad_name = call.args.first().and_then(text_of).is_some_and(|name| !metric::is_name(name));
            call.target.is_some() || !(1..=3).contains(&call.args.len()) || has_bad_name
        };
        let problem = match name {
            metric::NAME if !names.has_metrics => {
                "metric() reads the reply to a `metrics` step, and there is none here".into()
            }
            metric::NAME if is_misused() => metric::USAGE.into(),
            _ if name == metric::NAME || is_operator || is_function(name) => return Ok(()),
            _ => format!("there is no function `{name}` that takes these arguments"),
        };
        Err(self.fault(Place::Function(name), problem))
    }

    /// Tries a literal that only evaluation parses, such as `duration('1d')`.
    fn constant(&self, call: &CallExpr) -> Result<(), Fault> {
        let parsed = if call.func_name == "findAll" { call.args.first() } else { call.args.last() };
        let Some((literal, text)) = parsed.and_then(|parsed| Some((parsed, text_of(parsed)?))) else { return Ok(()) };
        let (function, count, expected) = match call.func_name.as_str() {
            duration::NAME => (duration::NAME, 1, duration::EXPECTED),
            "timestamp" => ("timestamp", 1, "a time, such as '2030-01-31T12:00:00Z'"),
            "matches" | "find" | "findAll" => ("matches", 2, "a regular expression in RE2's syntax"),
            _ => return Ok(()),
        };
        let trial = CallExpr { func_name: function.into(), target: None, args: vec![literal.clone(); count] };
        match Context::with_env(ENV.clone()).resolve(&IdedExpr { id: 0, expr: Expr::Call(trial) }) {
            // A stored policy may have this, and must go on loading so that it can undo what it began.
            Ok(_) if call.func_name == duration::NAME && !duration::is_whole(text) => {
                flaws::report(&format!("'{text}' in `{:.100}` is not {expected}", self.source.trim()));
                Ok(())
            }
            Ok(_) => Ok(()),
            Err(_) => Err(self.fault(Place::Text(text), format!("'{text}' is not {expected}"))),
        }
    }

    fn fault(&self, place: Place, message: impl Into<String>) -> Fault {
        Fault::new(place.find(self.source), message)
    }
}

/// A flaw and not a fault, since a stored policy must go on loading so that it can undo what it began.
fn report(source: &str, problem: &str) {
    flaws::report(&format!("in `{:.100}`, {problem}", source.trim()));
}

fn is_metric_call(call: &CallExpr, arguments: &[Type]) -> bool {
    use Type::{Any, Map, Number, Record, Text};
    let is_label = |value: &&IdedExpr| matches!(type_if_literal(value), Text(_) | Any);
    let has_text_labels =
        call.args.iter().all(|it| !matches!(it.expr, Expr::Map(_)) || operands(&it.expr).iter().all(is_label));
    has_text_labels
        && matches!(
            arguments,
            [Text(_) | Any]
                | [Text(_) | Any, Map(_) | Record(_) | Number | Any]
                | [Text(_) | Any, Map(_) | Record(_) | Any, Number | Any]
        )
}

/// Why two sides of a comparison can never be equal.
fn mismatch((tree, kind): (&IdedExpr, Type), (other, other_kind): (&IdedExpr, Type)) -> Option<String> {
    match (kind, text_of(other)) {
        (Type::Text(values @ [_, ..]), Some(text)) if !values.contains(&text) => {
            Some(format!("{} is never '{text}'; it is one of {}", subject(tree), values.join(", ")))
        }
        _ if kind.can_equal(other_kind) => None,
        _ if matches!(other_kind, Type::Null) => {
            Some(format!("{} is never null; ask whether it is known with has()", subject(tree)))
        }
        _ => Some(format!("{} is {}, but is compared with {}", subject(tree), kind.describe(), other_kind.describe())),
    }
}

fn result_of<'a>(function: &str, arguments: &[Type<'a>]) -> Type<'a> {
    match (function, arguments) {
        (LOGICAL_AND | LOGICAL_OR | LOGICAL_NOT | "contains" | "startsWith" | "endsWith" | "matches", _) => Type::Bool,
        (metric::NAME | "size" | "int" | "uint" | "double", _) => Type::Number,
        (ADD | SUBSTRACT, [Type::Number, _] | [_, Type::Number]) => Type::Number,
        ("string" | "trim", _) | (ADD, [Type::Text(_), _] | [_, Type::Text(_)]) => TEXT,
        ("duration", _) | (SUBSTRACT, [Type::Time, Type::Time]) => Type::Duration,
        ("timestamp", _) | (ADD | SUBSTRACT, [Type::Time, Type::Duration]) => Type::Time,
        (CONDITIONAL, [_, Type::Bool, Type::Bool]) => Type::Bool,
        (OPT_SELECT | OPT_INDEX | "first" | "last", _) | (INDEX, [Type::Optional, _]) => Type::Optional,
        (INDEX, [Type::List(item) | Type::Map(item), _]) => **item,
        _ => Type::Any,
    }
}

fn type_of(literal: &LiteralValue) -> Type<'static> {
    match literal {
        LiteralValue::Boolean(_) => Type::Bool,
        LiteralValue::Double(_) | LiteralValue::Int(_) | LiteralValue::UInt(_) => Type::Number,
        LiteralValue::String(_) => TEXT,
        LiteralValue::Null => Type::Null,
        LiteralValue::Bytes(_) => Type::Any,
    }
}

fn type_if_literal(tree: &IdedExpr) -> Type<'static> {
    if let Expr::Literal(literal) = &tree.expr { type_of(literal) } else { Type::Any }
}

fn subject(tree: &IdedExpr) -> String {
    name_of(tree).map_or_else(|| "the value".into(), |name| format!("`{name}`"))
}

fn text_of(tree: &IdedExpr) -> Option<&str> {
    match &tree.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}

/// The crate does not list its functions, but it refuses to redefine one.
fn is_function(name: &str) -> bool {
    Context::with_env(ENV.clone()).add_function(name, || true).is_err()
}
