//! Keeps text from users, plugins and apps from being anything but text.

/// The longest reason that is shown or stored, in bytes.
pub const MAX_REASON: usize = 512;

/// One printable line of at most `max` bytes.
pub fn line(text: &str, max: usize) -> String {
    let mut clean = String::new();
    for character in text.trim().chars() {
        match character {
            '\n' | '\r' | '\t' | '\u{2028}' | '\u{2029}' if clean.ends_with(' ') => {}
            '\n' | '\r' | '\t' | '\u{2028}' | '\u{2029}' => clean.push(' '),
            other if other.is_control() || reorders(other) => clean.push(char::REPLACEMENT_CHARACTER),
            other => clean.push(other),
        }
        if clean.len() > max {
            clean.truncate(clean.floor_char_boundary(max.saturating_sub('…'.len_utf8())));
            clean.push('…');
            break;
        }
    }
    clean
}

/// A reason, fit for an event, a status or a terminal.
pub fn reason(text: impl AsRef<str>) -> String {
    line(text.as_ref(), MAX_REASON)
}

/// Printable text that keeps its line breaks.
pub fn lines(text: &str) -> String {
    let clean = |c: char| if c != '\n' && (c.is_control() || reorders(c)) { char::REPLACEMENT_CHARACTER } else { c };
    text.chars().map(clean).collect()
}

/// Bidirectional overrides can make a line read as another.
fn reorders(character: char) -> bool {
    matches!(character, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

/// The candidate that `word` is most likely a misspelling of.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |text: &str| text.to_lowercase().replace(['-', '_'], "");
    (candidates.into_iter().map(|candidate| (strsim::jaro_winkler(&plain(word), &plain(candidate)), candidate)))
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// A reason without its numbers, so that "3 jobs left" and "2 jobs left" are one.
pub fn gist(reason: &str) -> String {
    let words = reason.split(' ').map(|word| match word.contains(|it: char| it.is_ascii_digit()) {
        true => "…",
        false => word,
    });
    words.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_line_breaks_do_not_survive() {
        assert_eq!(reason("a\r\nb\x1b[2J\u{202e}c\0"), "a b\u{fffd}[2J\u{fffd}c\u{fffd}");
    }

    #[test]
    fn any_text_becomes_one_bounded_line() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let text: String = (0..random.usize(..60)).map(|_| random.char(..'\u{3000}')).collect();
            let max = random.usize(3..40);
            let clean = line(&text, max);
            assert!(clean.len() <= max && !clean.chars().any(char::is_control), "{clean:?}");
        }
    }

    #[test]
    fn a_near_miss_is_suggested_and_a_stranger_is_not() {
        assert_eq!(closest("max_unavailable", ["mode", "maxUnavailable"]), Some("maxUnavailable"));
        assert_eq!(closest("banana", ["mode", "maxUnavailable"]), None);
    }
}
