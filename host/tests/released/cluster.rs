//! `offramp::cluster`.

use std::fmt::Debug;
use std::hash::Hash;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::future::BoxFuture;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{self as api, ConfigMap, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{ApiResource, DynamicObject};
use kube::runtime::watcher::Config;
use kube::{Api, Client};
use offramp::cluster::*;
use offramp::model::{Claim, Ledger, Owner, Pod, Selector, Set};
use offramp::names::Install;
use offramp::plan::Action;
use offramp::sync::Task;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::broadcast;

type PodChange = Change<Pod>;

fields! {
    Connection { kubeconfig: Option<PathBuf>, context: Option<String> };
    Door {
        client: Client, install: Install, leadership: Leadership, sights: Vec<Sight>, paused: bool, ceiling: Throttle
    };
    Report {
        about: ObjectReference, series: String, warning: bool, kind: &'static str, message: String, digests: String
    };
    Guard {
        namespace: String, name: String, uid: String, version: String, target: Owner, ledger: Ledger,
        damage: Option<String>
    };
    Guards { sight: Sight } [..];
    PolicyReport {
        state: PolicyState, message: String, digest: String, interfaces: Vec<String>, matched_pods: usize,
        warnings: Vec<String>, observed_version: String
    };
}

variants! {
    PolicyState: Loading, Enforcing, Observing, Paused, LastGood, Failed;
    PodChange: All(Vec<Pod>), Put(Pod), Gone(Pod);
}

typed! {
    convert::owners: fn(Option<Vec<OwnerReference>>) -> Vec<Owner>;
    convert::pod: fn(api::Pod) -> Pod;
    convert::set: fn(StatefulSet) -> Set;
    convert::claim: fn(api::PersistentVolumeClaim) -> Option<Claim>;
    convert::is_claim_of: fn(&Set, &str) -> bool;
    reference: fn(&str, &str, &str, &str, &str) -> ObjectReference;
    scoped::<ConfigMap>: fn(&Client, Option<&str>) -> Api<ConfigMap>;
    code: fn(&kube::Error) -> Option<u16>;
    is_stale: fn(&anyhow::Error) -> bool;
    explain: fn(&anyhow::Error) -> String;
    Events::publish: fn(&Events, Report);
    Events::is_idle: fn(&Events) -> bool;
    Guard::resource: fn() -> ApiResource;
    Guard::api: fn(&Client, Option<&str>) -> Api<DynamicObject>;
    Guard::read: fn(DynamicObject) -> Guard;
    Guard::object: fn(&Owner, &Ledger, Option<&Guard>) -> Result<DynamicObject>;
    Guard::covers: fn(&Guard, &str) -> bool;
    Guards::watch: fn(&Client, &Install) -> (Arc<Guards>, Vec<Task<()>>);
    Guards::changes: fn(&Guards) -> broadcast::Receiver<Arc<Guard>>;
    Guards::get: fn(&Guards, &str, &str) -> Option<Arc<Guard>>;
    Guards::of: fn(&Guards, &str) -> Vec<Arc<Guard>>;
    Guards::all: fn(&Guards) -> Vec<Arc<Guard>>;
    Guards::hold_unnamed_pods: fn(&Guards, &str) -> bool;
    Guards::cover: fn(&Guards, &str, &str) -> bool;
    Kinds::forget: fn(&Kinds, &str);
    Leadership::holds: fn(&Leadership) -> bool;
    Leadership::check: fn(&Leadership) -> Result<()>;
    Elector::new: fn(&Client, &str, Duration) -> Elector;
    PolicyStatus: PolicyStatus;
    PolicyStatus::api: fn(&Client, Option<&str>) -> Api<DynamicObject>;
    PolicyStatus::read: fn(&DynamicObject) -> PolicyReport;
    Throttle::per_minute: fn(u32) -> Throttle;
    Sight::is_clear: fn(&Sight) -> bool;
}

awaited! {
    live::guard: (&Client, &str, &str) -> Result<Option<Guard>>;
    live::set: (&Client, &str, &str) -> Result<Option<Set>>;
    live::pod: (&Client, &str, &str) -> Result<Option<Pod>>;
    live::pods: (&Client, &str, &Owner, &[Selector]) -> Result<Vec<Arc<Pod>>>;
    live::workload: (&Client, &Guard) -> Result<(Option<Arc<Set>>, Vec<Arc<Pod>>)>;
    timed::<u8>: (BoxFuture<kube::Result<u8>>) -> kube::Result<u8>;
    tie_gates_to_crd::<u8>: (Arc<Door>, tokio::sync::watch::Receiver<u8>) -> ();
    Connection::client: (&Connection) -> Result<Client>;
    Door::write::<u8>: (&Door, BoxFuture<kube::Result<u8>>) -> Result<u8>;
    Door::store: (&Door, &str, &Owner, &Ledger, Option<&Guard>) -> Result<Guard>;
    Door::store_unled: (&Client, &str, &Owner, &Ledger, Option<&Guard>) -> Result<Guard>;
    Door::dissolve: (&Door, &Guard) -> Result<()>;
    Door::act: (&Door, &str, &Owner, &Action) -> Result<Option<Claim>>;
    Door::clean_up: (&Door, &str, &Pod) -> Result<()>;
    Events::deliver: (&Events, Arc<Door>, &str) -> ();
    Kinds::find: (&Kinds, &Client, &str) -> Result<ApiResource>;
    Elector::acquire: (&mut Elector) -> Leadership;
    Elector::keep: (&mut Elector) -> ();
    Elector::release: (&mut Elector) -> Result<()>;
    PolicyStatus::write: (&Door, &str, &str, &str, &PolicyReport) -> Result<()>;
    PolicyStatus::remove: (&Door, &str, &str) -> Result<()>;
    Throttle::take: (&Throttle) -> ();
    Sight::clear: (&Sight) -> ();
}

// A watch borrows none of its arguments, so it can be spawned.
const _: fn(Api<ConfigMap>, Config, &str, &Sight) -> Task<()> = |api, config, what, sight| {
    offramp::sync::spawn(watch::<ConfigMap, u8, _, _>(api, config, what, sight, |_| None, |_: Change<u8>| {}))
};

implement! {
    [Send + Sync] Door, Guards, Elector, Throttle, PolicyStatus, PodChange;
    [Clone + Send + Sync] Connection, Report, Guard, Leadership, Sight;
    [Default + Send + Sync] Connection, Events, Kinds, Leadership, Sight;
    [Debug] Connection, Guard;
    [clap::Args] Connection;
    [Clone + Debug + Default + PartialEq + Serialize + DeserializeOwned + Send + Sync] PolicyReport, PolicyState;
    [Copy + Eq + Hash] PolicyState;
}

#[test]
fn a_sight_is_obscured_until_its_blind_is_dropped() {
    let sight = Sight::default();
    let blind: Box<dyn Send + Sync> = Box::new(sight.obscure());
    assert!(!sight.is_clear());
    drop(blind);
    assert!(sight.is_clear());
}
