//! Recording decisions, and replaying them.

use offramp_testbed::workloads::Set;
use offramp_testbed::{Bed, Setup, built, eventually};

use super::unruly::{deed, leaving};
use crate::{assert_held, drained};

pub fn recording_bed(more: &[&str]) -> Bed {
    let mut bed = Bed::with(Setup { no_host: true, ..Setup::default() });
    bed.host_flags.push(format!("--record-dir={}", bed.file("recordings").display()));
    bed.host_flags.extend(more.iter().map(ToString::to_string));
    bed.start_host();
    bed
}

/// Their paths and contents, oldest first.
pub fn recordings(bed: &Bed) -> Vec<(String, String)> {
    let paths =
        std::fs::read_dir(bed.file("recordings")).unwrap().flatten().map(|entry| entry.path().display().to_string());
    let mut all: Vec<_> = paths
        .filter(|path| path.ends_with(".json"))
        .filter_map(|path| Some((path.clone(), std::fs::read_to_string(path).ok()?)))
        .collect();
    all.sort();
    all
}

#[test]
fn a_recording_replays_the_same_and_shows_how_another_module_differs() {
    let bed = recording_bed(&[]);
    let app = drained(&bed, Set::new("db", 2), "");
    app.lock().pod("db-1").pending = 2;
    bed.scale("db", 1);
    assert_held(&bed, &app, "db-1");
    let (first, _) = recordings(&bed).remove(0);
    assert!(
        bed.offramp(&format!("replay {first}"))
            .ok()
            .contains("with the same module: no difference; wait: GET /drained answered 503 2 jobs left")
    );

    let differences = bed.offramp(&format!("replay {first} --wasm {}", built("guests/unruly.wasm").display())).err();
    for line in
        ["with another module", "- POST db-1:8080/drain", "- answer wait: GET /drained", "+ answer wait: waiting"]
    {
        assert!(differences.contains(line), "{differences}");
    }
}

#[test]
fn neither_a_secret_nor_a_credential_made_from_it_is_written_anywhere() {
    let (bed, address) = (recording_bed(&[]), offramp_testbed::fresh_address());
    // The app gives back the credential, which the guest makes by reversing the password.
    super::unruly::raw_server(address, 9000, |socket| {
        std::io::Write::write_all(
            socket,
            b"HTTP/1.1 401 No\r\nSet-Cookie: session-token\r\nContent-Length: 14\r\n\r\nbad: 22retnuh!",
        )
    });
    bed.node.state().addresses.insert("db-1".into(), vec![address.into()]);
    bed.lend("secrets");
    bed.kubectl("create secret generic private --from-literal=password=hunter22").ok();
    leaving(&bed);
    deed(&bed, "do: leak-secret, name: private, port: 9000, path: /", "ports: [9000], secrets: [private]");
    bed.wait_for_status("db-1", "[secret] 401 bad: [secret]!");
    bed.wait_for_event("[secret]");

    let mut written =
        [bed.events().concat(), bed.host().process.log(), bed.get("guards", "db").unwrap().to_string()].concat();
    for (_, text) in recordings(&bed) {
        let decode = |word: &str| base64::Engine::decode(&base64::prelude::BASE64_STANDARD, word).unwrap_or_default();
        written.extend(text.split('"').map(|word| format!("{word} {}", String::from_utf8_lossy(&decode(word)))));
    }
    assert!(written.contains("withheld"));
    for secret in ["hunter22", "22retnuh", "session-token"] {
        assert!(!written.contains(secret), "{secret} was written");
    }
}

#[test]
fn recordings_are_bounded() {
    let bed = recording_bed(&["--record-mib=1"]);
    leaving(&bed);
    deed(&bed, &format!("do: wait, millis: 0, text: {}", "x".repeat(60_000)), "");
    let first = eventually("there is one", || recordings(&bed).into_iter().next());
    bed.host().wait_for_calls("prepare", 25);
    let kept = recordings(&bed);
    assert!(!kept.contains(&first) && kept.iter().map(|(_, text)| text.len()).sum::<usize>() < (1 << 20) + 200_000);
}
