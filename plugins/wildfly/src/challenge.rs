//! Reads the Digest challenges in a `WWW-Authenticate` header.
//!
//! The `http-auth` crate gives up on a header that also offers `Negotiate` with a token, or that is not ASCII.

/// A challenge that this plugin can answer: MD5, with `qop=auth` or with no `qop`.
#[derive(Debug, PartialEq, Eq)]
pub struct Challenge {
    pub realm: String,
    pub nonce: String,
    pub opaque: Option<String>,
    pub qop: bool,
    /// The last answer was right, but its nonce had expired.
    pub stale: bool,
}

type Parameters = Vec<(String, String)>;

/// The first such challenge. One header may offer several schemes and algorithms.
pub fn parse(header: &str) -> Option<Challenge> {
    let offers = offers(header)?;
    offers.iter().filter(|(scheme, _)| scheme.eq_ignore_ascii_case("digest")).find_map(|(_, offer)| usable(offer))
}

fn usable(parameters: &Parameters) -> Option<Challenge> {
    let get = |name: &str| parameters.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value);
    let md5 = get("algorithm").is_none_or(|name| name.eq_ignore_ascii_case("md5"));
    let auth = get("qop").is_none_or(|list| list.split(',').any(|qop| qop.trim().eq_ignore_ascii_case("auth")));
    (md5 && auth).then_some(Challenge {
        realm: get("realm")?.clone(),
        nonce: get("nonce")?.clone(),
        opaque: get("opaque").cloned(),
        qop: get("qop").is_some(),
        stale: get("stale").is_some_and(|stale| stale.eq_ignore_ascii_case("true")),
    })
}

fn offers(mut rest: &str) -> Option<Vec<(&str, Parameters)>> {
    let mut offers: Vec<(&str, Parameters)> = Vec::new();
    loop {
        rest = rest.trim_start_matches([' ', '\t', ',']);
        if rest.is_empty() {
            return Some(offers);
        }
        let (word, after) = until(rest, &[' ', '\t', ',', '=']);
        match after.trim_start().strip_prefix('=') {
            Some(after) => {
                let (value, after) = value(after.trim_start())?;
                offers.last_mut()?.1.push((word.into(), value));
                rest = after;
            }
            None => {
                offers.push((word, Vec::new()));
                rest = after;
            }
        }
    }
}

fn until<'a>(text: &'a str, ends: &[char]) -> (&'a str, &'a str) {
    text.split_at(text.find(ends).unwrap_or(text.len()))
}

/// A bare or quoted value, and what follows it. Values are echoed in a header, so control
/// characters are refused.
fn value(text: &str) -> Option<(String, &str)> {
    let (value, rest) = match text.strip_prefix('"') {
        Some(quoted) => unquote(quoted)?,
        None => {
            let (value, rest) = until(text, &[' ', '\t', ',']);
            (value.into(), rest)
        }
    };
    (!value.contains(char::is_control)).then_some((value, rest))
}

fn unquote(text: &str) -> Option<(String, &str)> {
    let (mut value, mut characters) = (String::new(), text.chars());
    loop {
        match characters.next()? {
            '"' => return Some((value, characters.as_str())),
            '\\' => value.push(characters.next()?),
            character => value.push(character),
        }
    }
}
