use super::super::{Endpoint, SecretKey};
use super::*;
use crate::domain::model::Bytes;

/// No letter or digit of these is in the text that the tests put around them.
const TOKENS: [&str; 5] = ["QZJ7XW9V", "QZJ\\XW\"9V/7Q<Z>&J'X", "QZ%41J\\7 XW+9V\tZ\nQ7J", "QZ€JXЖW9🔑V7", "QZJ7X"];

fn read_key(redactor: &mut Redactor, key: &str, secret: &str) {
    let effect = Effect::Secret(SecretKey { name: "db".into(), key: key.into() });
    redactor.learn(&effect, Some(&Reply::Data(Some(Bytes(secret.into())))));
}

fn knowing(secrets: &[&str]) -> Redactor {
    let mut redactor = Redactor::default();
    secrets.iter().for_each(|secret| read_key(&mut redactor, "password", secret));
    redactor
}

fn send(redactor: &mut Redactor, credential: String) {
    let to = Endpoint { pod: "db-0".into(), port: 80, tls: None };
    let headers = vec![("Authorization".into(), credential)];
    let (method, path, body) = Default::default();
    redactor.learn(&Effect::Http { to, method, path, headers, body, http2: false, stream: None }, None);
}

fn hear(redactor: &mut Redactor, reply: &str) {
    redactor.learn(&Effect::Read { stream: 1, max: 1000 }, Some(&Reply::Data(Some(Bytes(reply.into())))));
}

fn each_byte(text: &str, write: fn(u8) -> String) -> String {
    text.bytes().map(|byte| if byte.is_ascii_alphanumeric() { char::from(byte).into() } else { write(byte) }).collect()
}

/// The ways in which apps and plugins quote.
const QUOTINGS: [fn(&str) -> String; 8] = [
    |text| text.into(),
    |text| format!("{text:?}"),
    |text| text.escape_default().to_string(),
    |text| serde_json::json!(text).to_string().replace('/', "\\/"),
    |text| {
        text.encode_utf16()
            .map(|it| if it < 128 { (it as u8 as char).into() } else { format!("\\u{it:04x}") })
            .collect()
    },
    |text| each_byte(text, |byte| format!("%{byte:02x}")),
    |text| text.as_bytes().escape_ascii().to_string(),
    |text| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('\'', "&#x27;"),
];

fn shows_a_token(text: &str) -> bool {
    text.contains(['Q', 'Z', 'J', 'X', 'W', 'V'])
}

#[test]
fn an_echo_is_masked_however_the_app_and_then_the_plugin_quote_it() {
    for token in TOKENS {
        for (by_app, by_plugin) in QUOTINGS.iter().flat_map(|a| QUOTINGS.iter().map(move |b| (a, b))) {
            let (mut redactor, reply) = (knowing(&[token]), by_app(&format!("no token {token} here")));
            hear(&mut redactor, &reply);
            let shown = redactor.line(&by_plugin(&reply), 512);
            assert!(!shows_a_token(&shown) && shown.contains("token") && shown.contains("here"), "{reply}: {shown}");
        }
    }
}

#[test]
fn not_one_byte_of_an_echo_is_left_wherever_either_end_is_cut_off() {
    for token in TOKENS {
        let (mut redactor, reply) = (knowing(&[token]), format!("no token {token} here"));
        hear(&mut redactor, &reply);
        for cut in 0..reply.len() {
            let (start, end) = reply.as_bytes().split_at(cut);
            for (part, quote) in [start, end].iter().flat_map(|part| QUOTINGS.map(|quote| (part, quote))) {
                let shown = redactor.line(&format!("it said {}…", quote(&String::from_utf8_lossy(part))), 512);
                assert!(!shows_a_token(&shown), "{token:?} at {cut}: {shown}");
            }
        }
    }
}

#[test]
fn a_long_piece_is_masked_in_any_encoding_though_no_app_has_said_it_whole() {
    let redactor = knowing(&["QZJ7XW9V-second-half"]);
    for (text, shown) in [
        ("it starts with QZJ7XW9V-s".into(), "it starts with [secret]"),
        ("qzj7xw9v".into(), "[secret]"),
        (format!("{:?}", b"QZJ7XW9V"), "[[secret]]"),
        ("515A4A3758".into(), "[secret]"),
        (BASE64_STANDARD.encode("me:QZJ7XW9V-"), "bWU6[secret]"),
        (BASE64_STANDARD.encode("root:QZJ7XW9V-s"), "cm9vdDpR[secret]"),
    ] {
        assert_eq!(redactor.line(&text, 100), shown);
    }
}

#[test]
fn ordinary_words_are_left_alone() {
    let mut redactor = knowing(&["Str0ng-pa55word"]);
    read_key(&mut redactor, "username", "store-admin");
    send(&mut redactor, format!(r#"Digest uri="/management", response="{}""#, "5f".repeat(16)));
    hear(&mut redactor, "store-admin may not");
    let reason = "store-1 refused the password at /management, [100, 2] and 50% left";
    assert_eq!(redactor.line(reason, 100), reason);
    assert_eq!(redactor.line("store-admin sent 5f5f5f5f5f", 100), "[secret] sent [secret]");
}

#[test]
fn state_holds_a_secret_only_where_that_cannot_be_chance() {
    let mut redactor = knowing(&["QZJ7\\XW9V-second-half", "database", "true"]);
    read_key(&mut redactor, "admin-user", "orders-service");
    let holds = |redactor: &Redactor, kept: &str| {
        redactor.is_in_state(serde_json::json!({"kept": kept}).to_string().as_bytes(), ["database-1"].into_iter())
    };
    assert!(holds(&redactor, "QZJ7\\XW9V-second-half") && !holds(&redactor, "the second-half"));
    hear(&mut redactor, "QZJ7\\XW9V-second-half database true orders-service");
    assert!(holds(&redactor, "no token QZJ7\\XW9"));
    assert!(!holds(&redactor, "database-0 true orders-service-events half"));
}

#[test]
fn no_flood_of_headers_unmasks_a_secret_or_is_kept() {
    for (count, size, shown) in [(100, 200, "it is [secret]"), (1025, 4, WITHHELD), (2, 200_000, WITHHELD)] {
        let mut redactor = Redactor::default();
        (0..count).for_each(|n| send(&mut redactor, format!("{n:04}{}", "x".repeat(size))));
        assert!(redactor.values.iter().map(|value| value.bytes.len()).sum::<usize>() <= MAX_BYTES);
        read_key(&mut redactor, "password", "hunter2");
        assert_eq!([redactor.line("it is hunter2", 100), redactor.text("it is hunter2")], [shown; 2]);
    }
}

#[test]
fn the_largest_secret_is_masked_wherever_the_line_is_cut() {
    let secret: String = std::iter::repeat_with(fastrand::alphanumeric).take(MAX_BYTES).collect();
    assert_eq!(knowing(&[&secret]).line(&format!("it is: {secret}"), 100), "it is: [secret]");
    assert_eq!(knowing(&[&secret, "more"]).line("more", 100), WITHHELD);
}

#[test]
fn values_that_overlap_are_masked_whole_and_a_mask_is_not_masked_again() {
    assert_eq!(knowing(&["abcdef", "defghi", "cret"]).text("(abcdefghi)"), "([secret])");
}

#[test]
fn any_mix_of_broken_escapes_is_left_as_it_is() {
    let (redactor, mut random) = (knowing(&["hunter22"]), fastrand::Rng::with_seed(1));
    let parts = ["\\", "u", "{", "}", "%", "&", "#", "x", ";", "d83d", "[", "25", ", ", "é", "+", "0"];
    for _ in 0..5000 {
        let text: String = (0..random.usize(..12)).map(|_| parts[random.usize(..parts.len())]).collect();
        assert_eq!(redactor.text(&text), text);
    }
}
