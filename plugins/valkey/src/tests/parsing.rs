use offramp_sdk::tcp;

use super::*;
use crate::resp::Reply;

fn read(chunks: Vec<Vec<u8>>) -> Result<Reply> {
    let _world = testing::World::new().tcp(move |_| Ok(testing::replies(chunks.clone()))).enter();
    resp::read(&mut tcp::connect(&testing::pod("valkey-0").port(6379), Duration::from_secs(1))?)
}

fn own_line() -> String {
    let (own, other) = (id(1), id(2));
    format!("{own} fd00::1:6379@16379,valkey-1.db myself,master - 0 0 3 connected 0-5 9 [9->-{other}] [7-<-{other}]\n")
}

#[test]
fn any_keys_survive_any_split_and_no_cut_reply_is_taken_for_whole() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let keys: Vec<Vec<u8>> =
            (0..random.usize(..5)).map(|_| (0..random.usize(..20)).map(|_| random.u8(..40)).collect()).collect();
        let mut bytes = Vec::new();
        resp::encode(&keys.iter().map(Vec::as_slice).collect::<Vec<_>>(), &mut bytes);
        assert_eq!(read(bytes.chunks(random.usize(1..9)).map(Vec::from).collect()), Ok(Reply::List(keys)));
        bytes.truncate(random.usize(..bytes.len()));
        assert!(read(vec![bytes]).is_err());
    }
}

#[test]
fn replies_that_are_huge_nested_or_foreign_are_errors() {
    for reply in ["$99999999999\r\n", "*99999999\r\n", "$-1\r\n", "*1\r\n*0\r\n", "$1\r\nabc\r\n", "HTTP/1.1 400\r\n"] {
        assert!(read(vec![reply.into()]).is_err(), "{reply}");
    }
}

#[test]
fn a_node_line_gives_its_address_slots_and_open_moves() {
    let handshake = format!("{} 10.0.0.9:6379@16379 handshake - 0 0 0 disconnected\n", id(9));
    let [node] = &nodes::parse(&(own_line() + &handshake)).unwrap()[..] else { panic!("expected one node") };
    assert_eq!((&*node.ip, &*node.port, &*node.bus_port), ("fd00::1", "6379", "16379"));
    assert_eq!((node.slot_count(), &node.migrating, &node.importing), (7, &vec![(9, id(2))], &vec![7]));
    assert!(node.myself && node.looks_like(&testing::pod("valkey-1")) && !node.looks_like(&testing::pod("valkey-10")));
}

#[test]
fn a_damaged_node_line_is_an_error_or_stays_in_range() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..5000 {
        let mut bytes = own_line().into_bytes();
        for _ in 0..random.usize(1..6) {
            bytes.insert(random.usize(..bytes.len()), random.choice(*b"0699-[]<>@:, \n\xff").unwrap());
        }
        for node in nodes::parse(&String::from_utf8_lossy(&bytes)).unwrap_or_default() {
            assert!(node.slots.iter().all(|range| range.start() <= range.end() && *range.end() < nodes::SLOTS));
        }
    }
}
