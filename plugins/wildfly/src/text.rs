//! Wording for reasons.

/// Such as "1 record" or "2 records".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The start of something that the server said, on one line.
pub fn excerpt(text: &str) -> String {
    text.split_whitespace().flat_map(|word| " ".chars().chain(word.chars())).skip(1).take(200).collect()
}
