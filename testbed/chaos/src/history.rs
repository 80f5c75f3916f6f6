//! One history from its seed to its verdict.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use offramp_testbed::Api;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use crate::hosts::Hosts;
use crate::judge::exceptions::LAG;
use crate::judge::{self, Breach, Scene, ending};
use crate::node;
use crate::record::{Recorder, Which};
use crate::report::{self, Outcome};
use crate::side::Side;
use crate::steps::{self, Step};
use crate::users::Users;
use crate::watch::Audience;
use crate::world::World;

/// So long with no change is a stall. It outlasts the two minutes for which a PodDisruptionBudget counts a pod whose
/// eviction it allowed, and each of the host's own waits.
const STALL: Duration = Duration::from_secs(135);
/// A history that is still changing after so long never settles.
const ENDLESS: Duration = Duration::from_secs(300);
/// An ending must last this long, so that one moment between two departures does not pass for it.
const REST: Duration = Duration::from_secs(3);
/// A twin that is stuck is waited for this long, in case it still removes a claim.
const TWIN_REST: Duration = Duration::from_secs(15);
const WAKE_EVERY: Duration = Duration::from_secs(15);

/// What all histories share.
pub struct Stage {
    pub api: Api,
    pub audience: Arc<Audience>,
    pub hosts: Arc<Hosts>,
    pub has_argo: bool,
}

pub async fn run(stage: &Stage, seed: u64) -> Outcome {
    let mut rng = fastrand::Rng::with_seed(seed);
    let world = World::draw(&mut rng, stage.has_argo);
    let steps = steps::draw(&mut rng, &world);

    let recorder = Arc::new(Recorder::start());
    let sides = [(Which::Guarded, "guarded"), (Which::Twin, "twin")].map(|(which, name)| {
        Arc::new(Side::new(stage.api.clone(), which, format!("seed-{seed}-{name}"), recorder.clone()))
    });
    sides.iter().for_each(|side| stage.audience.join(side));
    let nodes = sides.clone().map(|side| AbortOnDropHandle::new(tokio::spawn(node::run(side, world.app))));

    let [guarded, twin] = sides.clone();
    let users = Users::new(world.clone(), guarded.clone(), twin, stage.hosts.clone());
    let played = History { users, recorder: recorder.clone() }.play(&steps).await;
    let ending = played.unwrap_or_else(|error| Some(Breach::unplayed(format!("{error:#}"))));
    let record = recorder.entries();
    let breach = judge::first_breach(&record).or(ending);
    let outcome = report::outcome(seed, &world, &record, breach, &guarded, &stage.hosts).await;

    drop(nodes);
    for side in sides {
        stage.audience.leave(&side);
        side.empty().await;
    }
    outcome
}

struct History {
    users: Users,
    recorder: Arc<Recorder>,
}

impl History {
    /// Returns what is wrong with the ending.
    async fn play(mut self, steps: &[(Step, Duration)]) -> Result<Option<Breach>> {
        self.users.deploy().await?;
        // The judge would excuse whatever happened to pods and a policy that are so new.
        sleep(LAG).await;
        for (step, pause) in steps {
            self.users.take(*step).await?;
            sleep(*pause).await;
        }
        self.users.stop_faults().await?;

        let scene = self.wait_for(|scene, _| ending::unfinished(scene, Which::Guarded).is_none()).await?;
        if let Some(stall) = ending::stall(&scene) {
            return Ok(Some(stall));
        }
        // Only evictors that a PodDisruptionBudget will always refuse are still asking.
        self.users.stop_requests();
        let is_over = |scene: &Scene, quiet| {
            let rest = if ending::unfinished(scene, Which::Twin).is_none() { REST } else { TWIN_REST };
            quiet >= rest && ending::stall(scene).is_none() && ending::leftover(scene).is_none()
        };
        let scene = self.wait_for(is_over).await?;
        Ok(ending::stall(&scene).or_else(|| ending::leftover(&scene)))
    }

    /// Waits until the condition holds, or plainly never will. It is also told for how long nothing has changed.
    async fn wait_for(&mut self, holds: impl Fn(&Scene, Duration) -> bool) -> Result<Scene> {
        let began = Instant::now();
        let (mut changed, mut woken) = (began, began);
        let (mut seen, mut scene) = (0, Scene::default());
        loop {
            if self.recorder.count() != seen {
                let record = self.recorder.entries();
                let next = Scene::after(&record);
                if !next.looks_like(&scene) {
                    changed = Instant::now();
                }
                (seen, scene) = (record.len(), next);
            }
            if holds(&scene, changed.elapsed()) || changed.elapsed() >= STALL || began.elapsed() >= ENDLESS {
                return Ok(scene);
            }
            if self.users.world.quota && changed.max(woken).elapsed() >= WAKE_EVERY {
                self.users.wake_controllers().await?;
                woken = Instant::now();
            }
            sleep(Duration::from_millis(500)).await;
        }
    }
}
