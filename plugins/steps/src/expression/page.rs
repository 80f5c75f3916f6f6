//! A page of metrics, in Prometheus's text format or in OpenMetrics.

pub type Labels = Vec<(String, String)>;

const TYPES: [&str; 5] = ["counter", "gauge", "histogram", "summary", "untyped"];

/// Says how a page shows that it was cut short. The series that it lost would be missing from a sum.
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

/// Whether a line is a sample of this metric, whose name may also stand in quotes before its labels.
pub fn is_of(line: &str, name: &str) -> bool {
    let line = line.trim_ascii_start();
    match line.strip_prefix('{') {
        Some(inside) => quoted(inside.trim_ascii_start()).is_some_and(|(found, _)| found == name),
        None => line.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with(['{', ' ', '\t'])),
    }
}

pub struct Sample {
    labels: Labels,
    pub value: f64,
}

impl Sample {
    pub fn parse(line: &str) -> Option<Self> {
        let line = line.trim_ascii_start();
        let (mut labels, mut rest) = (Labels::new(), line[line.find(['{', ' ', '\t'])?..].trim_ascii_start());
        if let Some(inside) = rest.strip_prefix('{') {
            rest = inside.trim_ascii_start();
            while !rest.starts_with('}') {
                let bare = || rest.find('=').map(|at| (rest[..at].trim_ascii().into(), &rest[at..]));
                let (name, after) = if rest.starts_with('"') { quoted(rest) } else { bare() }?;
                rest = after.trim_ascii_start();
                // With no value, it is the metric's own name.
                if let Some(after) = rest.strip_prefix('=') {
                    let (value, after) = quoted(after.trim_ascii_start())?;
                    labels.push((name, value));
                    rest = after;
                }
                rest = rest.trim_start_matches([',', ' ', '\t']);
            }
            rest = &rest[1..];
        }
        Some(Self { labels, value: rest.split_ascii_whitespace().next()?.parse().ok()? })
    }

    /// As in PromQL, a label that is absent is empty.
    pub fn label(&self, name: &str) -> &str {
        self.labels.iter().find(|(known, _)| known == name).map_or("", |(_, value)| value)
    }
}

/// Returns the text in quotes at the start, and what follows it.
fn quoted(text: &str) -> Option<(String, &str)> {
    let (mut value, mut chars) = (String::new(), text.strip_prefix('"')?.chars());
    loop {
        match chars.next()? {
            '"' => return Some((value, chars.as_str())),
            '\\' => value.push(chars.next().map(|escaped| if escaped == 'n' { '\n' } else { escaped })?),
            plain => value.push(plain),
        }
    }
}
