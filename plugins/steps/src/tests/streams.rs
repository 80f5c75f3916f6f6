//! `tcp`.

use offramp_sdk::testing::Stream;

use super::*;

/// Sends its chunks, and then closes or falls silent.
struct Server {
    chunks: std::vec::IntoIter<String>,
    closes: bool,
    got: Rc<RefCell<String>>,
}

impl Stream for Server {
    fn write(&mut self, bytes: &[u8]) -> Result<(), IoError> {
        self.got.borrow_mut().push_str(&String::from_utf8_lossy(bytes));
        Ok(())
    }

    fn read(&mut self, _: u32) -> Result<Vec<u8>, IoError> {
        let end = self.closes.then(String::new);
        self.chunks.next().or(end).map(Vec::from).ok_or(IoError::new(IoErrorKind::TimedOut, "timed out"))
    }
}

/// The answer, and what the server got. A `|` parts the chunks, and a `$` at the end closes the connection.
fn talk(step: &str, reply: &str) -> (String, String) {
    let (got, closes) = (Rc::new(RefCell::new(String::new())), reply.ends_with('$'));
    let (chunks, log) = (reply.trim_end_matches('$').split_terminator('|').map(String::from), got.clone());
    let chunks = chunks.collect::<Vec<_>>().into_iter();
    let serve = move |_: &_| Ok(Box::new(Server { chunks: chunks.clone(), closes, got: log.clone() }) as _);
    let answer = Case::within(World::new().tcp(serve), &format!("prepare: [{step}]")).prepare();
    (answer, got.take())
}

#[test]
fn a_message_may_hold_values_and_a_secret() {
    let login = r#"{secret: login, key: password, prefix: "AUTH ", suffix: "\r\n"}"#;
    let step = format!(r#"{{tcp: {{port: 1, send: [{login}, "DROP ${{pod.name}}\r\n"], endsWith: ":1\r\n"}}, "#);
    let (answer, got) = talk(&format!("{step} until: \"response.lines == ['+OK', ':1']\"}}"), "+OK\r\n|:1\r\n");
    assert_goes(answer);
    assert_eq!(got, "AUTH pass\r\nDROP db-2\r\n");
}

#[test]
fn a_value_cannot_add_a_word_or_a_command() {
    for value in ["a b", r"a\\r\\nFLUSHALL", ""] {
        let (answer, got) = talk(&format!(r#"tcp: {{port: 1, send: "DROP ${{'{value}'}}\n"}}"#), "+OK\n");
        assert_holds(answer, "would change the message's meaning");
        assert_eq!(got, "");
    }
}

#[test]
fn only_a_whole_reply_is_judged() {
    let ask = |keys, reply| {
        talk(&format!("{{tcp: {{port: 1, send: a, {keys}}}, until: \"!response.body.contains('busy')\"}}"), reply).0
    };
    for (keys, reply) in [("", "id|le\r\n"), ("", "idle$"), ("", "a\nb\n|c$"), ("endsWith: END", "a\n|EN|D")] {
        assert_goes(ask(keys, reply));
    }
    for (keys, reply, words) in [
        ("", "", "got no answer"),
        ("", "$", "got no answer: the connection closed early"),
        ("", "idl", "sent no whole reply"),
        ("", "a\nb\n", "say where it ends with `endsWith`"),
        ("", "a\nb\n|busy\n$", "waiting until"),
        ("endsWith: END", "a\n$", "the connection closed early"),
        ("untilClosed: true", "a\n|busy\n$", "waiting until"),
        ("untilClosed: true", "a\n", "sent no whole reply"),
        ("untilClosed: true, endsWith: END", "END|a$", "the connection closed early"),
    ] {
        assert_holds(ask(keys, reply), words);
    }
    assert_holds(ask("", &"a".repeat(5 << 20)), "over 4 MiB");
}
