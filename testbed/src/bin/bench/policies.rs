//! Many policies whose code really differs.

use offramp_testbed::{Bed, built};

use crate::load::{in_parallel, patiently, seconds};
use crate::{bed, report};

const POLICY: &str = "selector: {matchLabels: {app: batch}}\nsettings: {succeededAfter: 1s}";

/// Changes a message in the module's data, so that no two share a digest or compiled code.
fn variant(module: &[u8], n: usize) -> Vec<u8> {
    let at = module.windows(12).position(|window| window == b"invalid type").expect("a message");
    [&module[..at], format!("{n:012}").as_bytes(), &module[at + 12..]].concat()
}

fn start(bed: &mut Bed, count: usize) -> f64 {
    let mut host = bed.take_host();
    host.process.signal(rustix::process::Signal::TERM);
    host.process.wait();
    seconds(|| {
        bed.adopt_host(bed.spawn_host(bed.address));
        patiently("all are loaded", || bed.host().metric(&["offramp_policies", "Enforcing"]) >= count as f64);
    })
}

pub fn many(divisor: usize) {
    let (mut bed, module) =
        (bed(&["--max-policies=1000"]), std::fs::read(built("plugins/finished-pods.wasm")).expect("a plugin"));
    let (few, all) = (100.min(1000 / divisor), 1000 / divisor);
    let ship = |bed: &Bed, from: usize, to: usize| {
        in_parallel(to - from, |n| {
            drop(bed.put_policy(&format!("p{}", from + n), POLICY, Some(&variant(&module, from + n))))
        });
        patiently("all are loaded", || bed.host().metric(&["offramp_policies", "Enforcing"]) >= to as f64);
    };
    ship(&bed, 0, 1);
    let one = bed.host().resident_mib();
    ship(&bed, 1, few);
    std::fs::remove_dir_all(bed.file("cache")).expect("the cache");
    report(format!("start with {few} policies, cold"), start(&mut bed, few), "s");
    report("with a warm cache", start(&mut bed, few), "s");
    ship(&bed, few, all);
    report(format!("memory for each of {all} policies"), (bed.host().resident_mib() - one) / (all - 1) as f64, "MiB");
}
