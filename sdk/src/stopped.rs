//! Whether a pod's containers are known not to be running.

use crate::{Container, ContainerState, Phase, Pod};

impl Pod {
    /// Whether the named container, or with none or an unknown name every container, is known not
    /// to be running. A container that the kubelet has not reported on may be.
    ///
    /// A running init container or native sidecar counts here. [`Pod::app_is_stopped`] leaves them out.
    pub fn is_stopped(&self, container: Option<&str>) -> bool {
        self.all_stopped(container, self.containers.iter())
    }

    /// Whether the app is known not to be running. The app is the named container, or with none or
    /// an unknown name every container but the init containers, which include native sidecars.
    pub fn app_is_stopped(&self, container: Option<&str>) -> bool {
        self.all_stopped(container, self.app_containers())
    }

    /// Whether some container, other than an init container, is known not to be running. That may
    /// be a mere helper, so this needs other evidence too, such as a port that refuses.
    pub fn app_is_partly_stopped(&self) -> bool {
        self.has_ended() || self.app_containers().any(|container| self.has_stopped(container))
    }

    fn all_stopped<'a>(&self, name: Option<&str>, otherwise: impl Iterator<Item = &'a Container>) -> bool {
        let mut otherwise = otherwise.peekable();
        self.has_ended()
            || match self.containers.iter().find(|container| Some(container.name.as_str()) == name) {
                Some(named) => self.has_stopped(named),
                None => otherwise.peek().is_some() && otherwise.all(|container| self.has_stopped(container)),
            }
    }

    fn app_containers(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().filter(|container| !container.init)
    }

    fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }

    fn has_stopped(&self, container: &Container) -> bool {
        match container.state {
            ContainerState::Waiting(_) | ContainerState::Terminated(_) => true,
            ContainerState::Unknown => self.phase == Phase::Pending && self.node.is_none(),
            ContainerState::Running(_) => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing;

    /// The app waits for its image, and `helper` runs.
    fn with_helper(init: bool) -> Pod {
        let mut pod = testing::pod("db-0");
        pod.containers.push(Container { name: "helper".into(), init, ..pod.containers[0].clone() });
        pod.containers[0].state = ContainerState::Waiting("ImagePullBackOff".into());
        pod
    }

    #[test]
    fn a_native_sidecar_is_not_the_app_unless_it_is_named() {
        let pod = with_helper(true);
        assert!(pod.app_is_stopped(None) && pod.app_is_stopped(Some("unknown")));
        assert!(!pod.app_is_stopped(Some("helper")));
        assert!(!pod.is_stopped(None) && !pod.is_stopped(Some("unknown")));
    }

    #[test]
    fn any_ordinary_container_may_be_the_app_unless_one_is_named() {
        let pod = with_helper(false);
        assert!(!pod.app_is_stopped(None) && !pod.app_is_stopped(Some("unknown")));
        assert!(pod.app_is_stopped(Some("app")) && pod.app_is_partly_stopped());
    }

    #[test]
    fn a_stopped_init_container_says_nothing_of_the_app() {
        let mut pod = with_helper(false);
        pod.containers[0].init = true;
        assert!(!pod.app_is_partly_stopped());
        pod.containers.pop();
        assert!(!pod.app_is_stopped(None));
        pod.phase = Phase::Failed;
        assert!(pod.app_is_stopped(None) && pod.app_is_partly_stopped());
    }
}
