//! Invariants on etcd's membership, as etcd itself reports it.

use super::{Moment, Ruling, Scene, State};
use crate::{
    checks::history::History,
    model::{Check, EtcdMember, GroupKey, Machine, Mismatch, Snapshot, counted},
};

fn majority(of: usize) -> usize {
    of / 2 + 1
}

fn machine_of<'a>(snapshot: &'a Snapshot, member: &EtcdMember) -> Option<&'a Machine> {
    snapshot.servers().find(|machine| machine.node.as_deref().is_some_and(|node| member.is_on(node)))
}

/// Members that neither have a Machine nor can belong to one that is still joining.
fn strangers<'a>(snapshot: &Snapshot, history: &History, members: &'a [EtcdMember]) -> Vec<&'a EtcdMember> {
    let unmatched = members.iter().filter(|member| machine_of(snapshot, member).is_none());
    let (mut strangers, mut new): (Vec<_>, Vec<_>) = unmatched.partition(|m| history.claimed_members.contains(&m.id));
    // Those that have not started, do not vote or have a Node are the likeliest to be the joining ones.
    let has_node = |member: &EtcdMember| snapshot.nodes.keys().any(|node| member.is_on(node));
    new.sort_by_key(|member| member.name.is_empty() || member.learner || has_node(member));
    new.truncate(new.len().saturating_sub(snapshot.servers().filter(|machine| machine.node.is_none()).count()));
    strangers.append(&mut new);
    strangers
}

pub fn membership(Scene { snapshot, history, limits }: Scene, found: &mut Vec<State>) {
    let Some(members) = snapshot.etcd_members() else { return };
    let mut wrong = |mismatch| found.push(State::across_sides(Check::EtcdMembers, mismatch, limits.member_lag));
    for member in strangers(snapshot, history, members) {
        wrong(Mismatch::new(&member.object_id(), "a Machine for it", "none, and etcd still lists it"));
    }
    for (machine, life) in history.lives_in(snapshot) {
        let Some(node) = snapshot.node_of(machine).filter(|_| life.was_member) else { continue };
        if members.iter().any(|member| member.is_on(node.head.name())) {
            continue;
        }
        // Older providers remove the member first, which is harmless while the kubelet can still drain.
        let holds_pods = || snapshot.drain_awaits(node.head.name(), Some(machine)).next().is_some();
        if !machine.head.deleting && !machine.is_condemned() {
            wrong(Mismatch::new(&machine.head.id, "its etcd member to stay", "it removed"));
        } else if life.left_healthy
            && !node.is_ready()
            && holds_pods()
            && !machine.skips_drain()
            && !machine.may_leave_pods
        {
            let seen = "the member gone, the Node silent and pods still on it";
            wrong(Mismatch::new(&machine.head.id, "its Node to be drained before its etcd member is removed", seen));
        }
    }
}

pub fn quorum(Scene { snapshot, history, limits }: Scene, found: &mut Vec<State>) {
    let Some(plane) = snapshot.control_plane().filter(|plane| plane.add_ons.without_etcd.is_none()) else { return };
    // Our failing to reach a member proves nothing. A Node that has gone, or gone silent, does.
    let is_lost = |machine: &Machine| {
        let ready = snapshot.node_of(machine).map(|node| node.head.condition("Ready"));
        ready.is_none_or(|ready| ready.is_some_and(|ready| ready.status == "Unknown"))
    };
    let (voters, lost, source) = match snapshot.etcd_members() {
        Some(members) => {
            let strangers = strangers(snapshot, history, members);
            let is_down = |member: &&EtcdMember| match (&member.version, &member.problem) {
                (Some(_), problem) => problem.is_some(),
                (None, _) => strangers.contains(member) || machine_of(snapshot, member).is_some_and(is_lost),
            };
            let voters = members.iter().filter(|member| !member.learner);
            (voters.clone().count(), voters.filter(is_down).count(), "")
        }
        None if snapshot.nodes_observed() => {
            let servers = history.lives_in(snapshot);
            let voters = servers.filter(|(machine, life)| machine.is_server() && life.served && !machine.head.deleting);
            (voters.clone().count(), voters.filter(|(machine, _)| is_lost(machine)).count(), " (inferred from Nodes)")
        }
        None => return,
    };
    // A single server cannot promise to survive anything.
    if voters > 1 && voters - lost < majority(voters) {
        let expected = format!("a quorum of {} among {voters} etcd voters", majority(voters));
        let mismatch = Mismatch::new(&plane.head.id, expected, format!("{} alive{source}", voters - lost));
        found.push(State::across_sides(Check::EtcdQuorum, mismatch, limits.grace));
    }
}

/// Removing voters keeps etcd's own majority while it gives up that of the size asked for.
pub fn voter_removed(Scene { snapshot, history, .. }: Scene, now: &[EtcdMember]) -> Option<Moment> {
    let stays = |member: &&EtcdMember| now.iter().any(|other| other.id == member.id);
    let removed = snapshot.etcd_members()?.iter().find(|member| !member.learner && !stays(member))?;
    let (floor, voters) =
        (history.groups.get(&GroupKey::ControlPlane)?.floor, now.iter().filter(|m| !m.learner).count());
    if voters >= majority(floor) {
        return None;
    }
    let expected = format!("it to stay until a quorum of {} among {floor} servers can do without it", majority(floor));
    let mismatch =
        Mismatch::new(&removed.object_id(), expected, format!("it removed, leaving {}", counted(voters, "voter")));
    let review = move |scene: Scene| match scene.snapshot.control_plane().and_then(|plane| plane.replicas) {
        Some(replicas) if voters < majority(replicas) => Ruling::Stands,
        _ => Ruling::Excused,
    };
    Some(Moment { check: Check::EtcdQuorum, mismatch, reads_workload: false, review: Box::new(review) })
}
