use super::*;

#[test]
fn a_leader_hands_over_is_removed_through_another_and_then_goes() {
    let (fake, _world) = start(3);
    fake.borrow_mut().leader = 2;
    let departure = leaving(Cause::ScaleDown, 2, 3);
    assert_answer(prepare(&departure), "Wait", "moved leadership");
    assert_answer(prepare(&departure), "Wait", "removed the member fffffffffffffffd");
    assert_answer(prepare(&departure), "Go", "no longer");
    assert_answer(prepare(&departure), "Go", "no longer");
    assert_eq!(fake.borrow().changes, ["lead 0", "remove 2 through 0"]);
}

#[test]
fn a_healthy_member_is_not_removed_while_the_rest_would_lack_a_quorum() {
    let (fake, _world) = start(3);
    fake.borrow_mut().servers[1].health = Health::Refusing;
    assert_answer(prepare(&leaving(Cause::ScaleDown, 2, 3)), "Wait", "needs 2");
    assert!(fake.borrow().changes.is_empty());
}

#[test]
fn two_members_that_leave_together_do_not_wait_for_each_other() {
    let (fake, _world) = start(3);
    let mut departure = leaving(Cause::ScaleDown, 2, 3);
    departure.workload.replicas = Some(1);
    departure.workload.in_flight.push("etcd-1".into());
    assert_answer(prepare(&departure), "Wait", "removed");
    assert_eq!(fake.borrow().changes, ["remove 2 through 0"]);
}

#[test]
fn only_the_member_list_lets_the_pod_go() {
    let (fake, _world) = start(3);
    for script in [
        ("remove", refusal(503, "unhealthy cluster")),
        ("remove", refusal(404, "member not found")),
        ("remove", Response::new(200, "{}")),
        ("list", Response::new(200, "{}")),
        ("list", Response::new(200, r#"{"members":[]}"#)),
    ] {
        fake.borrow_mut().script = Some(script);
        assert_answer(prepare(&leaving(Cause::ScaleDown, 2, 3)), "Wait", "");
    }
}

#[test]
fn a_member_is_found_by_its_own_word_its_name_or_its_peer_url() {
    for (health, name, host) in [
        (Health::Up, "etcd-1", "elsewhere"),
        (Health::Refusing, "etcd-2", "elsewhere"),
        (Health::Refusing, "", "etcd-2.etcd.default.svc"),
        (Health::Refusing, "third", "127.0.1.3"),
    ] {
        let (fake, _world) = start(3);
        fake.borrow_mut().servers[2] =
            fake::Server { health, name: name.into(), peer_url: format!("http://{host}:2380"), ..Default::default() };
        assert_answer(prepare(&leaving(Cause::ScaleDown, 2, 3)), "Wait", "removed");
        assert_eq!(fake.borrow().changes, ["remove 2 through 0"]);
    }
}

#[test]
fn a_dead_pod_is_held_while_a_member_is_unaccounted_for() {
    let (fake, _world) = start(3);
    fake.borrow_mut().servers[2] = fake::Server { health: Health::Refusing, ..Default::default() };
    assert_answer(prepare(&leaving(Cause::ScaleDown, 2, 3)), "Blocked", "member remove fffffffffffffffd");
    assert!(fake.borrow().changes.is_empty());
}

#[test]
fn a_pod_that_inherited_an_address_does_not_remove_its_former_owner() {
    let (fake, _world) = start(5);
    fake.borrow_mut().servers[4].removed = true;
    fake.borrow_mut().servers[1].health = Health::Refusing;
    fake.borrow_mut().servers[1].peer_url = "http://127.0.1.5:2380".into();
    assert_answer(prepare(&leaving(Cause::ScaleDown, 4, 5)), "Go", "no longer");
    assert!(fake.borrow().changes.is_empty());
}

#[test]
fn a_member_whose_pod_never_ran_is_removed_once_the_pod_has_left() {
    let (fake, _world) = start(3);
    fake.borrow_mut().servers[2].health = Health::Refusing;
    let mut departure = Departure { never_ran: true, ..leaving(Cause::ScaleDown, 2, 3) };
    departure.workload.pods.pop();
    assert_eq!(finish(&departure, &Outcome::Left), Ok(Conclusion::Done));
    assert_eq!(fake.borrow().changes, ["remove 2 through 0"]);
}

#[test]
fn a_member_that_added_itself_again_before_its_pod_went_is_removed_afterwards() {
    let (fake, _world) = start(3);
    let mut departure = leaving(Cause::ScaleDown, 2, 3);
    assert_answer(prepare(&departure), "Wait", "removed");
    assert_answer(prepare(&departure), "Go", "no longer");
    departure.workload.pods.pop();
    assert_eq!(finish(&departure, &Outcome::Left), Ok(Conclusion::Done));

    // A member that has not started has only its peer URL.
    let peer_url = "http://etcd-2.etcd-headless.default.svc.cluster.local:2380".into();
    fake.borrow_mut().servers[2] = fake::Server { health: Health::Refusing, peer_url, ..Default::default() };
    assert_eq!(finish(&departure, &Outcome::Lost), Ok(Conclusion::Done), "nobody agreed to remove this one");
    fake.borrow_mut().script = Some(("remove", refusal(503, "unhealthy cluster")));
    assert_answer(finish(&departure, &Outcome::Left), "Wait", "unhealthy cluster");
    fake.borrow_mut().script = None;
    assert_answer(finish(&departure, &Outcome::Left), "Wait", "removed");
    assert_eq!(finish(&departure, &Outcome::Left), Ok(Conclusion::Done));
    assert_eq!(fake.borrow().changes, ["remove 2 through 0", "remove 2 through 0"]);
}

/// The pod of `etcd-2` never ran, and has gone.
fn never_ran() -> Departure {
    let mut departure = Departure { never_ran: true, ..leaving(Cause::ScaleDown, 2, 3) };
    testing::unschedule(&mut departure, "etcd-2");
    departure.workload.pods.pop();
    departure
}

#[test]
fn a_member_that_never_started_is_found_by_its_peer_url_however_its_pod_went() {
    for outcome in [Outcome::Left, Outcome::Lost] {
        let (fake, world) = start(3);
        fake.borrow_mut().servers[2].health = Health::Refusing;
        fake.borrow_mut().servers[2].name.clear();
        assert_eq!(finish(&never_ran(), &outcome), Ok(Conclusion::Done));
        assert_eq!(fake.borrow().changes, ["remove 2 through 0"]);
        assert!(world.log().is_empty());
    }
}

#[test]
fn a_member_that_cannot_be_removed_after_its_pod_is_logged() {
    let (fake, world) = start(3);
    fake.borrow_mut().script = Some(("remove", refusal(503, "unhealthy cluster")));
    assert_eq!(finish(&never_ran(), &Outcome::Left), Ok(Conclusion::Done));
    assert!(matches!(&world.log()[..], [line] if line.contains("may still be a member")));
}

#[test]
fn no_member_is_removed_for_a_pod_that_never_ran_if_its_ordinal_returns_or_all_go() {
    let (fake, _world) = start(3);
    let next = offramp_sdk::Pod { uid: "next".into(), ..testing::pod("etcd-2") };
    let [mut grown, mut succeeded, mut emptied] = [never_ran(), never_ran(), never_ran()];
    grown.workload.replicas = Some(3);
    succeeded.workload.pods.push(next.clone());
    emptied.workload.replicas = Some(0);
    for departure in [grown, succeeded, emptied] {
        for outcome in [Outcome::Left, Outcome::Lost, Outcome::CalledOff, Outcome::Replaced(next.clone())] {
            assert_eq!(finish(&departure, &outcome), Ok(Conclusion::Done));
        }
    }
    assert!(fake.borrow().requests.is_empty());
}

#[test]
fn a_pending_pod_with_no_claims_goes_once_its_predecessors_member_is_removed() {
    let (fake, _world) = start(3);
    fake.borrow_mut().servers[2].health = Health::Unreachable;
    let mut departure = leaving(Cause::ScaleDown, 2, 3);
    testing::unschedule(&mut departure, "etcd-2");
    testing::drop_claims(&mut departure);
    assert_answer(prepare(&departure), "Wait", "removed");
    assert_answer(prepare(&departure), "Go", "no longer");
    departure.workload.replicas = Some(3);
    assert_eq!(finish(&departure, &Outcome::CalledOff), Ok(Conclusion::Done), "it has no volume to empty");
}

#[test]
fn a_removed_member_cannot_return_until_it_has_a_new_pod() {
    let (fake, _world) = start(3);
    let mut departure = leaving(Cause::ScaleDown, 2, 3);
    departure.workload.replicas = Some(3);
    assert_eq!(finish(&departure, &Outcome::CalledOff), Ok(Conclusion::Done));

    fake.borrow_mut().servers[2].removed = true;
    let mut state = State::default();
    let mut finish = |outcome| policy("{}").finish(&departure, &outcome, &mut state);
    assert_answer(finish(Outcome::CalledOff), "CannotReturn", "empty volume");
    assert_answer(finish(Outcome::CalledOff), "CannotReturn", "empty volume");
    let fresh = offramp_sdk::Pod { uid: "fresh".into(), ..testing::pod("etcd-2") };
    assert_eq!(finish(Outcome::Replaced(fresh)), Ok(Conclusion::Done));
}

#[test]
fn a_set_is_destroyed_only_if_it_is_the_whole_cluster() {
    let (fake, _world) = start(3);
    let departure = leaving(Cause::ScaleDown, 0, 2);
    assert_answer(prepare(&departure), "Go", "destroyed");
    fake.borrow_mut().servers[2].name = "blue-0".into();
    assert_answer(prepare(&departure), "Blocked", "blue-0");
    for (health, kind) in [(Health::Unreachable, "Wait"), (Health::Lagging, "Go")] {
        fake.borrow_mut().servers.iter_mut().for_each(|server| server.health = health);
        assert_answer(prepare(&departure), kind, "");
    }
    assert!(fake.borrow().changes.is_empty());
}
