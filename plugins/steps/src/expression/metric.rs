//! `metric()`, which sums a metric's series. The sums are made while the page goes by.

use cel::common::ast::{CallExpr, Expr};
use cel::{IdedExpr, Value};

use super::page::{Labels, Sample, is_of};
use super::tree::operands;
use super::{Expression, Scope};

pub const NAME: &str = "metric";
pub const USAGE: &str = "write metric('name'), or metric('name', {'label': 'value'}); a number after those is the \
                         value of a series that is absent";
const MAX_KEPT_BYTES: usize = 4 << 20;

/// What a step's expressions need of a page.
pub struct Tally {
    sums: Vec<Sum>,
    /// The metrics whose labels are chosen only as an expression runs, as inside `all()`. None stands for any metric.
    kept_names: Vec<Option<String>>,
    /// Their lines, unless there were too many.
    kept: Option<String>,
    /// Whether anything shows that this is a page of metrics. Any other page would lack every series too.
    is_genuine: bool,
}

struct Sum {
    name: String,
    labels: Labels,
    total: Result<Option<f64>, String>,
}

impl Tally {
    /// `scope` is what the expressions can read before the page has come.
    pub fn new(readers: &[&Expression], scope: &Scope, content_type: &str) -> Self {
        let is_genuine = ["openmetrics", "version="].iter().any(|sign| content_type.contains(sign));
        let mut tally = Self { sums: Vec::new(), kept_names: Vec::new(), kept: Some(String::new()), is_genuine };
        readers.iter().filter_map(|reader| reader.tree().ok()).for_each(|tree| tally.plan(tree, scope));
        tally
    }

    fn plan(&mut self, tree: &IdedExpr, scope: &Scope) {
        operands(&tree.expr).into_iter().for_each(|operand| self.plan(operand, scope));
        let Expr::Call(CallExpr { func_name, args, .. }) = &tree.expr else { return };
        if func_name != NAME {
            return;
        }
        let known: Vec<Value> = args.iter().take(2).map_while(|argument| scope.evaluate(argument).ok()).collect();
        match (Sum::asked(&known), known.len() == args.len().min(2)) {
            (Ok((sum, _)), true) if self.find(&sum).is_some() => {}
            (Ok((sum, _)), true) => self.sums.push(sum),
            (asked, _) => self.kept_names.push(asked.ok().map(|(sum, _)| sum.name)),
        }
    }

    fn find(&self, wanted: &Sum) -> Option<&Sum> {
        self.sums.iter().find(|sum| sum.name == wanted.name && sum.labels == wanted.labels)
    }

    /// Takes one line, trimmed. Most are passed over after a few bytes.
    pub fn add(&mut self, line: &[u8]) {
        let may_be = |name: &str| line.starts_with(name.as_bytes()) || line.starts_with(b"{");
        let may_keep = self.kept_names.iter().any(|name| name.as_deref().is_none_or(may_be));
        if self.is_genuine && !may_keep && !self.sums.iter().any(|sum| may_be(&sum.name)) {
            return;
        }
        let line = String::from_utf8_lossy(line);
        self.is_genuine =
            self.is_genuine || line.starts_with("# TYPE ") || Sample::parse(&line).is_some_and(|it| it.is_named());
        self.sums.iter_mut().for_each(|sum| sum.add(&line));
        if self.kept_names.iter().any(|name| name.as_ref().is_none_or(|name| is_of(&line, name))) {
            self.kept.take_if(|kept| kept.len() + line.len() > MAX_KEPT_BYTES);
            self.kept.iter_mut().for_each(|kept| kept.extend([&line, "\n"]));
        }
    }

    pub(super) fn call(&self, arguments: &[Value]) -> Result<f64, String> {
        let (mut sum, default) = Sum::asked(arguments)?;
        let is_kept = self.kept_names.iter().any(|name| name.as_ref().is_none_or(|name| *name == sum.name));
        match (self.find(&sum), self.kept.as_ref().filter(|_| is_kept)) {
            (Some(made), _) => sum.total = made.total.clone(),
            (None, Some(lines)) => lines.lines().for_each(|line| sum.add(line)),
            (None, None) => {
                return Err(format!("{} was not kept from so large a page; write out its labels", sum.name));
            }
        }
        let name = &sum.name;
        match (sum.total?, default) {
            (Some(total), _) if total.is_nan() => Err(format!("the metric {name} is NaN")),
            (Some(total), _) => Ok(total),
            (None, Some(default)) if self.is_genuine => Ok(default),
            (None, Some(_)) => Err("the reply is not a page of metrics; check the port and the path".into()),
            (None, None) if sum.labels.is_empty() => Err(format!("the app reports no metric {name}")),
            (None, None) => Err(format!("the app reports no metric {name} with those labels")),
        }
    }
}

impl Sum {
    /// The sum that these arguments ask for, and its default.
    fn asked(arguments: &[Value]) -> Result<(Self, Option<f64>), String> {
        let (arguments, default) = match arguments {
            [rest @ .., Value::Int(default)] => (rest, Some(*default as f64)),
            [rest @ .., Value::Float(default)] => (rest, Some(*default)),
            all => (all, None),
        };
        let label = |(name, value): (&cel::objects::Key, &Value)| match value {
            Value::String(value) => Some((name.to_string(), value.to_string())),
            _ => None,
        };
        let (name, labels) = match arguments {
            [Value::String(name)] => (name, Some(Labels::new())),
            [Value::String(name), Value::Map(labels)] => (name, labels.map.iter().map(label).collect()),
            _ => return Err(USAGE.into()),
        };
        let mut labels = labels.filter(|_| is_name(name)).ok_or(USAGE)?;
        labels.sort();
        Ok((Self { name: name.to_string(), labels, total: Ok(None) }, default))
    }

    fn add(&mut self, line: &str) {
        let (Ok(total), true) = (&mut self.total, is_of(line, &self.name)) else { return };
        match Sample::parse(line) {
            None => self.total = Err(format!("a line of {} cannot be read: {line:.120}", self.name)),
            Some(sample) if self.labels.iter().all(|(label, value)| sample.label(label) == value) => {
                *total.get_or_insert(0.0) += sample.value;
            }
            Some(_) => {}
        }
    }
}

/// A selector such as `up{job="db"}` is not one, and would miss the series that have more labels.
pub fn is_name(name: &str) -> bool {
    !name.is_empty() && !name.contains('{') && name.trim() == name
}
