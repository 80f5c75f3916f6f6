//! `metric()`, which sums a metric's series. It parses only the lines that have the metric's name.

use cel::Value;

use super::page::{Labels, Sample, is_of};

pub const NAME: &str = "metric";
pub const USAGE: &str = "write metric('name'), or metric('name', {'label': 'value'})";

pub fn call(page: &str, arguments: &[Value]) -> Result<f64, String> {
    let label = |(name, value): (&cel::objects::Key, &Value)| match value {
        Value::String(value) => Ok((name.to_string(), value.to_string())),
        _ => Err(USAGE.to_string()),
    };
    match arguments {
        [Value::String(name)] => sum(page, name, &Labels::new()),
        [Value::String(name), Value::Map(labels)] => {
            sum(page, name, &labels.map.iter().map(label).collect::<Result<_, _>>()?)
        }
        _ => Err(USAGE.to_string()),
    }
}

/// A selector such as `up{job="db"}` is not one, and would miss the series that have more labels.
pub fn is_name(name: &str) -> bool {
    !name.is_empty() && !name.contains(|it: char| it == '{' || it.is_whitespace())
}

fn sum(page: &str, name: &str, wanted: &Labels) -> Result<f64, String> {
    if !is_name(name) {
        return Err(USAGE.into());
    }
    let mut total = None;
    for line in page.lines().filter(|line| is_of(line, name)) {
        let sample = Sample::parse(line).ok_or_else(|| format!("a line of {name} cannot be read: {line:.120}"))?;
        if wanted.iter().all(|(label, value)| sample.label(label) == value) {
            *total.get_or_insert(0.0) += sample.value;
        }
    }
    match total {
        Some(total) if f64::is_nan(total) => Err(format!("the metric {name} is NaN")),
        Some(total) => Ok(total),
        None if wanted.is_empty() => Err(format!("the app reports no metric {name}")),
        None => Err(format!("the app reports no metric {name} with those labels")),
    }
}
