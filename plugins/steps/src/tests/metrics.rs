//! Large and gzipped pages of metrics, and series that are absent.

use std::io::Write;

use super::*;

fn until(condition: &str, page: impl Into<Vec<u8>>) -> String {
    let page = page.into();
    let _world = World::new().http(move |_| Ok(Response::new(200, page.clone()))).enter();
    let policy = load(&format!("prepare: [{{metrics: {{port: 80, path: /}}, until: {condition:?}}}]")).unwrap();
    let departure = testing::departure(Cause::ScaleDown, "db-2", testing::stateful_set("db", 3));
    describe(policy.prepare(&departure, &mut State::default()))
}

fn gzip(page: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(page.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn series(count: usize) -> String {
    (0..count).map(|index| format!("open{{host=\"shop-{index}.example.test\",pod=\"db-{}\"}} 1\n", index % 3)).collect()
}

#[test]
fn a_default_stands_only_for_a_series_that_is_absent_from_a_real_page() {
    let idle = "metric('open', {'door': 'web'}, 0) == 0";
    for page in ["open{door=\"admin\"} 1", "up 1", "# TYPE open gauge\n"] {
        assert_goes(until(idle, page));
    }
    assert_goes(until("metric('open', 2.5) == 2.5 && metric('open', {}, 1) == 1", "up 1"));
    for (page, words) in [
        ("open{door=\"web\"} 2", "waiting until"),
        ("open{door=\"web\"} NaN", "is NaN"),
        ("up 1\nopen{door=\"web\"} x\n", "cannot be read"),
        ("up 1\n{door=\"web\",\"open\n", "cannot be read"),
        ("", "not a page of metrics"),
        ("<h1> 404 </h1>\n", "not a page of metrics"),
        ("{\"status\": \"ok\"}\n", "not a page of metrics"),
    ] {
        assert_holds(until(idle, page), words);
    }
}

#[test]
fn a_quoted_name_may_stand_anywhere_among_the_labels() {
    let page =
        "{a=\"x\",\"open.files\"} 1\n{\"open.files\"=\"y\",\"other\"} 2\n{ \"open.files\" , a=\"x\"} 4\n{\"a b\"} 8";
    assert_goes(until("metric('open.files') == 5 && metric('other') == 2 && metric('a b') == 8", page));
}

#[test]
fn every_series_counts_wherever_the_pieces_end_and_however_the_page_is_packed() {
    let (half, sums) = (series(600), "metric('open') == 1200 && metric('open', {'pod': pod.name}) == 400");
    for page in [half.repeat(2).into(), gzip(&half.repeat(2)), gzip(&half).repeat(2)] {
        assert_goes(until(sums, page));
    }
}

#[test]
fn a_gzipped_page_that_is_cut_short_holds_wherever_it_is_cut() {
    let page = gzip(&format!("open 0\n{}", "other 1\n".repeat(100)));
    for length in 2..page.len() {
        assert_holds(until("metric('open', 0) == 0", &page[..length]), "cannot be read");
    }
}

#[test]
fn labels_that_are_chosen_as_the_expression_runs_work_until_too_many_lines_would_be_kept() {
    let each = "peers.all(p, metric('open', {'pod': p.name}, 0) == 2)";
    assert_goes(until(each, series(6)));
    assert_goes(until("['open'].all(name, metric(name) == 6)", series(6)));
    assert_holds(until(&each.replace("== 2", "== 0"), series(100_000)), "write out its labels");
    assert_holds(until("peers.all(pod, metric('open', {'pod': pod.name}, 0) == 0)", series(6)), "was not kept");
}

#[test]
fn a_page_or_a_line_past_its_limit_holds() {
    let comment = |length: usize| format!("# {}\n", "x".repeat(length));
    assert_holds(until("metric('open', 0) == 0", format!("up 1\n{}", comment(1 << 20))), "a line is over 1 MiB");
    let page = |count| [gzip("open 0\n"), gzip(&comment(1_000_000)).repeat(count)].concat();
    assert_goes(until("metric('open') == 0", page(134)));
    assert_holds(until("metric('open') == 0", page(135)), "it is over 128 MiB");
}
