//! A page of metrics, in Prometheus's text format or in OpenMetrics.

use std::borrow::Cow;

pub type Labels = Vec<(String, String)>;

const TYPES: [&str; 5] = ["counter", "gauge", "histogram", "summary", "untyped"];

/// Says how the end of a page shows that it was cut short. The series that it lost would be missing from a sum.
pub fn check_whole(page: &str, content_type: &str) -> Result<(), &'static str> {
    if content_type.to_ascii_lowercase().contains("openmetrics") {
        return (page.trim_end().lines().last() == Some("# EOF")).then_some(()).ok_or("it does not end in # EOF");
    }
    // Some apps leave out the last line break, so it is the last line that tells.
    let last = page.rsplit('\n').next().unwrap_or_default().trim_ascii();
    let is_whole = match last.strip_prefix('#').map(|comment| comment.split_ascii_whitespace().collect::<Vec<_>>()) {
        None => last.is_empty() || Sample::parse(last).is_some(),
        Some(words) => match words.as_slice() {
            ["TYPE", _, kind] => TYPES.contains(kind),
            [first, ..] => !["HELP", "TYPE"].iter().any(|keyword| keyword.starts_with(first)),
            [] => false,
        },
    };
    is_whole.then_some(()).ok_or("it ends inside a line")
}

/// Whether a line is a sample of this metric, whose name may also stand in quotes among its labels.
pub fn is_of(line: &str, name: &str) -> bool {
    let Some(inside) = line.strip_prefix('{') else {
        return line.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with(['{', ' ', '\t']));
    };
    match quoted(inside.trim_ascii_start()).filter(|(_, after)| !after.trim_ascii_start().starts_with('=')) {
        Some((first, _)) => first == name,
        // A line that cannot be read may be any metric's.
        None => Sample::parse(line).is_none_or(|sample| sample.name == name),
    }
}

pub struct Sample<'a> {
    name: Cow<'a, str>,
    labels: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    pub value: f64,
}

impl<'a> Sample<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let (name, rest) = line.split_at(line.find(['{', ' ', '\t'])?);
        let (mut name, mut labels, mut rest) = (Cow::from(name), Vec::new(), rest.trim_ascii_start());
        if let Some(inside) = rest.strip_prefix('{') {
            rest = inside.trim_ascii_start();
            while !rest.starts_with('}') {
                let bare = || rest.find('=').map(|at| (rest[..at].trim_ascii().into(), &rest[at..]));
                let (key, after) = if rest.starts_with('"') { quoted(rest) } else { bare() }?;
                rest = after.trim_ascii_start();
                match rest.strip_prefix('=') {
                    Some(after) => {
                        let (value, after) = quoted(after.trim_ascii_start())?;
                        labels.push((key, value));
                        rest = after;
                    }
                    None => name = key,
                }
                rest = rest.trim_start_matches([',', ' ', '\t']);
            }
            rest = &rest[1..];
        }
        Some(Self { name, labels, value: rest.split_ascii_whitespace().next()?.parse().ok()? })
    }

    /// Whether its name starts as a metric's does, and not as a comment, markup or JSON.
    pub fn is_named(&self) -> bool {
        self.name.starts_with(|it: char| it.is_alphabetic() || it == '_')
    }

    /// As in PromQL, a label that is absent is empty.
    pub fn label(&self, name: &str) -> &str {
        self.labels.iter().find(|(known, _)| known == name).map_or("", |(_, value)| value)
    }
}

/// Returns the text in quotes at the start, and what follows it.
fn quoted(text: &str) -> Option<(Cow<'_, str>, &str)> {
    let text = text.strip_prefix('"')?;
    let (plain, rest) = text.split_at(text.bytes().position(|byte| byte == b'"' || byte == b'\\')?);
    let (mut value, mut chars) = (Cow::from(plain), rest.chars());
    loop {
        match chars.next()? {
            '"' => return Some((value, chars.as_str())),
            '\\' => value.to_mut().push(chars.next().map(|escaped| if escaped == 'n' { '\n' } else { escaped })?),
            plain => value.to_mut().push(plain),
        }
    }
}
