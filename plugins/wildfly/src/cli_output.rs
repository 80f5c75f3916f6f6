//! Finds the JSON replies among the warnings that `jboss-cli.sh` prints.

/// Each stretch from a `{` that starts a line to its matching `}`.
pub fn objects(output: &str) -> Vec<&str> {
    let mut found = Vec::new();
    let mut rest = output.trim_start();
    while !rest.is_empty() {
        if rest.starts_with('{') {
            // What lies within a reply that was cut short is not a reply.
            let Some((object, after)) = split_object(rest) else { break };
            found.push(object);
            rest = after;
        }
        rest = rest.split_once('\n').map_or("", |(_, next)| next.trim_start());
    }
    found
}

fn split_object(text: &str) -> Option<(&str, &str)> {
    let (mut depth, mut quoted, mut escaped) = (0_usize, false, false);
    for (index, byte) in text.bytes().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' if quoted => escaped = true,
            b'"' => quoted = !quoted,
            b'{' if !quoted => depth += 1,
            b'}' if !quoted && depth <= 1 => return text.split_at_checked(index + 1),
            b'}' if !quoted => depth -= 1,
            _ => {}
        }
    }
    None
}
