//! What the members say of themselves, and which pod is which member.

use offramp_sdk::{Pod, Result, Workload, bail};

use crate::gateway::{Gateway, tolerate};
use crate::wire::{Id, Member, Status};

/// One pod's answers.
pub struct Report<'a> {
    pub pod: &'a Pod,
    pub status: Option<Status>,
    /// Why it does not serve linearizable reads. None if it does.
    pub problem: Option<String>,
}

impl<'a> Report<'a> {
    fn take(gateway: &Gateway, pod: &'a Pod) -> Result<Self> {
        let (status, problem) = match tolerate(gateway.status(pod))? {
            Err(trouble) => (None, Some(trouble.to_string())),
            Ok(status) if status.leader.is_none() => (Some(status), Some("it has no leader".into())),
            Ok(status) => (Some(status), tolerate(gateway.read(pod))?.err().map(|trouble| trouble.to_string())),
        };
        Ok(Self { pod, status, problem })
    }

    pub fn id(&self) -> Option<Id> {
        self.status.as_ref().map(|status| status.header.member_id)
    }

    pub fn serves(&self) -> bool {
        self.problem.is_none()
    }
}

/// A cluster that has a quorum.
pub struct Cluster<'a> {
    pub workload: &'a Workload,
    pub reports: Vec<Report<'a>>,
    pub members: Vec<Member>,
    pub leader: Id,
}

pub enum Survey<'a> {
    Quorum(Cluster<'a>),
    /// No member could vouch for the cluster, for this reason.
    Unsettled(String),
}

/// Which member a pod is.
pub enum Identity<'a> {
    Member(&'a Member),
    /// It is none: every member is known to be some other pod.
    Outsider,
    /// It may be this member, which no other pod accounts for.
    Perhaps(&'a Member),
}

/// Asks every pod. A terminating one is as good as gone, and is left out.
pub fn survey<'a>(gateway: &Gateway, workload: &'a Workload) -> Result<Survey<'a>> {
    let mut pods: Vec<&Pod> = workload.pods.iter().filter(|pod| !pod.terminating).collect();
    // Unready pods are the ones that use up the call's time.
    pods.sort_by_key(|pod| !pod.ready);
    let reports = pods.into_iter().map(|pod| Report::take(gateway, pod)).collect::<Result<Vec<_>>>()?;

    let mut serving = (reports.iter().filter(|report| report.serves()))
        .filter_map(|report| Some((report.pod, report.status.as_ref()?)));
    let Some((witness, status)) = serving.next() else {
        let first =
            reports.iter().find_map(|report| Some(format!("{}: {}", report.pod.name, report.problem.as_ref()?)));
        let detail = first.unwrap_or_else(|| "there is no pod to ask".into());
        return Ok(Survey::Unsettled(format!("no member serves reads, so etcd may have no quorum ({detail})")));
    };
    let mut agreed = status.leader;
    for (pod, other) in serving {
        if other.header.cluster_id != status.header.cluster_id {
            bail!("{} and {} are in different etcd clusters; join them into one", witness.name, pod.name);
        }
        agreed = agreed.filter(|_| other.leader == status.leader);
    }
    let Some(leader) = agreed else { return Ok(Survey::Unsettled("the leader is changing".into())) };
    // The witness has just served a linearizable read, so its list is current even on etcd 3.4.
    Ok(match tolerate(gateway.members(witness))? {
        Ok(members) if members.iter().any(|member| member.id == leader) => {
            Survey::Quorum(Cluster { workload, reports, members, leader })
        }
        Ok(_) => Survey::Unsettled("the leader is not in the member list".into()),
        Err(trouble) => Survey::Unsettled(format!("{} did not list the members: {trouble}", witness.name)),
    })
}

pub fn quorum(voters: usize) -> usize {
    voters / 2 + 1
}

impl<'a> Cluster<'a> {
    pub fn report(&self, pod: &str) -> Option<&Report<'a>> {
        self.reports.iter().find(|report| report.pod.name == pod)
    }

    pub fn report_of(&self, member: Id) -> Option<&Report<'a>> {
        self.reports.iter().find(|report| report.id() == Some(member))
    }

    pub fn voters(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| !member.learner)
    }

    /// A pod's own word counts first, then names, then addresses, which pods hand on to each other.
    pub fn identify(&self, pod: &Pod) -> Identity<'_> {
        let own = self.report(&pod.name).and_then(Report::id);
        if let Some(member) = self.members.iter().find(|member| Some(member.id) == own) {
            return Identity::Member(member);
        }
        let unclaimed = || self.members.iter().filter(|member| self.report_of(member.id).is_none());
        if let Some(member) = unclaimed().find(|member| member.is_named(&pod.name)) {
            return Identity::Member(member);
        }
        let strangers: Vec<&Member> = unclaimed().filter(|member| !self.is_named_for_a_pod(member)).collect();
        let others = || self.workload.pods.iter().filter(|other| other.name != pod.name);
        let mut open = strangers.into_iter().filter(|member| !others().any(|other| member.is_at(other)));
        match open.clone().find(|member| member.is_at(pod)) {
            Some(member) => Identity::Member(member),
            None => open.next().map_or(Identity::Outsider, Identity::Perhaps),
        }
    }

    /// A member that is known not to be of this set. Only its name can tell it from a pod that has gone.
    pub fn member_elsewhere(&self) -> Option<&Member> {
        let are_named_for_pods = self.members.iter().any(|member| self.is_named_for_a_pod(member));
        let is_ours = |member: &&Member| self.is_named_for_a_pod(member) || self.report_of(member.id).is_some();
        self.members.iter().find(|member| are_named_for_pods && !member.name.is_empty() && !is_ours(member))
    }

    /// Whether it has the name of one of the set's pods, be that pod there or not.
    fn is_named_for_a_pod(&self, member: &Member) -> bool {
        let ordinal = member.name.strip_prefix(&self.workload.owner.name).and_then(|rest| rest.strip_prefix('-'));
        ordinal.is_some_and(|ordinal| ordinal.parse::<u32>().is_ok())
            || self.workload.pods.iter().any(|pod| member.is_named(&pod.name))
    }

    /// The voters besides `leaving` that can be counted on, and why the rest cannot.
    pub fn support(&self, leaving: Option<Id>) -> Support<'a> {
        let mut support = Support { sound: Vec::new(), doubts: Vec::new() };
        for member in self.voters().filter(|member| Some(member.id) != leaving) {
            let doubt = match self.report_of(member.id).or_else(|| self.report(&member.name)) {
                None => "no pod answers for it",
                Some(Report { problem: Some(problem), .. }) => problem,
                Some(report) if report.id() != Some(member.id) => "its pod runs another member",
                // A pod that is out of range stops only once it has left the quorum.
                Some(Report { pod, .. }) if self.workload.in_flight.contains(&pod.name) && self.workload.keeps(pod) => {
                    "it is restarting too"
                }
                Some(report) => {
                    support.sound.push((member.id, report.pod));
                    continue;
                }
            };
            support.doubts.push(format!("{}: {doubt}", member.label()));
        }
        support
    }
}

pub struct Support<'a> {
    pub sound: Vec<(Id, &'a Pod)>,
    pub doubts: Vec<String>,
}
